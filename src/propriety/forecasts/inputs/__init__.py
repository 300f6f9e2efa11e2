"""From outcomes and forecasts as people hold them to checked cases."""
