"""Everything needed to try Sojourn on one machine: servers, simulated travellers and the demo."""
