"""Optional steps before the loop: a learned designer, plan review, procedures and examples."""
