"""What periodic output costs an application."""
