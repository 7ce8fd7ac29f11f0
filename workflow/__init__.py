"""What spans the stages: pilots, the whole loop, comparisons, the report and export."""
