//! Watermarks, windows, measures, joins and DWS rows.
