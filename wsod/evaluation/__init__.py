"""AP, CorLoc, kinds of error and proposal recall."""
