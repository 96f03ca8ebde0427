"""Results to pictures. Matplotlib and Plotly load only in the modules that draw with them."""
