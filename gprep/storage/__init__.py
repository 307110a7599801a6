"""Bytes to and from other machines. Nothing outlives a call but files.

A `Store` is a web server or a bucket, and `download` brings files from either. On that stand OGB's `archives`, the
`copies` of users' files, and the `pull` and `push` of datasets.
"""
