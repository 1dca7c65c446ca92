"""The web server: start-up, the request guard, authentication and the routes added to Streamlit's."""
