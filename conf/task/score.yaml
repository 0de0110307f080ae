name: score
