# The report's page.
