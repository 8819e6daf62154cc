"""The web page of `hybridopt gui`. Only `app`, `page`, `job`, `components` and `tabs` import Shiny."""
