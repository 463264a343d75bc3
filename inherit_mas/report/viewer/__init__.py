"""The lineage viewer. `server` serves it and `page` writes it as a report; both show the data of `views`."""
