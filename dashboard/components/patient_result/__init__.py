"""A patient's result, as shown by the patient view, the case view and the tour."""
