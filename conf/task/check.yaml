name: check
# More evaluation data to compare with: +task.against.mathvision=PATH, or =null for the hub.
against: {}
