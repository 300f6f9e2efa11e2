"""Binary rules as mixtures of decision thresholds."""
