"""Tells people and their monitoring what an unattended run does."""
