"""The processor's arithmetic. Estimators reach it only through these."""
