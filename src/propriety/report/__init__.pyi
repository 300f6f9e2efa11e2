from .page import to_html as to_html
from .page import write_html as write_html
