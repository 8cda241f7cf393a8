# Writes design_rows.csv and designs.csv: the projection of y onto some model matrices.
set.seed(1)
n <- 48
rows <- data.frame(
  id = 1:n, x = round(rnorm(n), 2), z = round(runif(n, 1, 3), 2), y = round(rnorm(n), 2),
  f = rep(c("a", "B", "c"), n / 3), g = rep(c("m", "m", "m", "w", "w", "w"), n / 6),
  p = rep(c(TRUE, FALSE), each = 6, length.out = n), q = rep(c(TRUE, FALSE), each = 12, length.out = n)
)
formulas <- c(
  "p:x", "p / x", "x / p", "p * x", "x + p:x", "p:q", "p + p:q", "p * q", "p:f", "f / p", "p / f",
  "p:q:x", "p * q * x", "p:x + p:z", "f:x", "f * g", "f:g", "f + f:g + f:g:x", "f / g / x",
  "I(z > 2):x", "I(z > 2) * f", "I(f == 'a'):x", "(x + z + p) ** 2 - x:z", "(f + g):x", "x * z * g",
  "poly(x, 2):p", "p * poly(x, 2)", "log(z):f + x"
)
fits <- lapply(formulas, function(text) {
  data.frame(formula = text, fitted = round(fitted(lm(as.formula(paste("y ~", text)), rows)), 10))
})
write.csv(rows, "design_rows.csv", row.names = FALSE)
write.csv(do.call(rbind, fits), "designs.csv", row.names = FALSE)
