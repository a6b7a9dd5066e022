"""The test of each pair under the rules fwer and fdr."""
