"""What the CLI and pytest share: settings, the baseline, replay files and the output folder."""
