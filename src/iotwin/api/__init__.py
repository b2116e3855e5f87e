"""The commands as functions: each joins the layers below for one task."""
