"""``python -m propriety``."""

from propriety.cli.app import main

if __name__ == "__main__":
    main()
