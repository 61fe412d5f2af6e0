"""What a FACS coder marked in ELAN, BORIS or a spreadsheet, as labels for any moment."""
