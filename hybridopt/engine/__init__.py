"""The ask/tell state machine behind every front end."""
