"""Files of the predictions that members made elsewhere, lined up with the truth.

Only the command line reads them, so the messages here name its options.
"""
