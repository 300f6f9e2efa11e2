from .figure import figure_format as figure_format
from .figure import write_figure as write_figure
from .page import to_html as to_html
from .page import write_html as write_html
