"""The imputation methods, and the trial that checks them."""
