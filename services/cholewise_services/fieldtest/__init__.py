"""Link each stored encounter's advice to the clinicians' choices and to the outcomes."""
