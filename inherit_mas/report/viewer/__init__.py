"""The viewer. `server` serves it and `page` writes it as a report. Each view has a module for its data."""
