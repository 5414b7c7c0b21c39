"""Files, results, tables and XML: reading them, and writing them without loss."""
