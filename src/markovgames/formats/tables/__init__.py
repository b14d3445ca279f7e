"""Games and policies as tables: CSV, Excel, Stata and DataFrames."""
