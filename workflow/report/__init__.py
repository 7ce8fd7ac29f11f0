"""`report`: one offline HTML page."""
