"""Answers podsim's steps with real gloo and DTensor."""
