"""Conversions to frameworks and to other tools' formats."""
