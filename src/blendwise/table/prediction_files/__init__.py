"""Files of the predictions that members made elsewhere, lined up with the truth."""
