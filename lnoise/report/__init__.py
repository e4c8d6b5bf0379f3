"""The one writer of tables, summary and page, for fits and audits alike. It draws, and decides nothing."""
