"""From the cells of a table to typed columns: numbers, categories, times, features and numbered ids."""
