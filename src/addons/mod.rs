//! Add-ons: their charts and values, and what each needs from AWS. No clock, network or SDK here.
