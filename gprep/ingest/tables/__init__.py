"""RowBlock of users' tables to a graph."""
