"""Box labels as their tools export them. Each reader takes a root folder and gives `Labels`."""
