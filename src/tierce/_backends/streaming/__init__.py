"""Relations on one machine, worked out in NumPy on one batch of whole units at a time.

No step of a relation looks beyond one unit, so its rows are the union of those that the batches
give. Every step here gives a unit the same rows whatever else is in its batch, and only public
facts decide whether a plan runs here or in SQL.
"""
