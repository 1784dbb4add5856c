"""R's serialisation format: parsing `.rds` and `.RData` files, and converting their vectors and tables."""
