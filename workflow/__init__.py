"""Steps that span the other folders: the demo and the report."""
