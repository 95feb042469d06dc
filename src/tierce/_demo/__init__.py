"""`tierce demo`: the main job, on people who do not exist."""
