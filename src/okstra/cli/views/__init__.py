"""Views: the text and tables in which runs and events are shown to a person."""
