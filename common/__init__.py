"""What every layer needs: errors, files, stored folders, content keys and compilation."""
