"""Read CSV and xlsx tables, and tables of cases."""
