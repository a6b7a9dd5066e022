"""The exact graph of Jiang: every pair with |r| at or above a threshold."""
