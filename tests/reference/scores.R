# Writes mgus2.csv and scores.csv. The risks are those of constant hazards that rise with age.
library(survival)
library(riskRegression)

d <- with(mgus2, data.frame(
  id, age,
  time = ifelse(pstat == 1, ptime, futime),
  event = ifelse(pstat == 1, 1, 2 * death)
))
write.csv(d, "mgus2.csv", row.names = FALSE)

rows <- NULL
for (since in c(0, 24)) for (horizon in c(60, 120.5)) for (cause in 1:2) {
  own <- transform(d[d$time > since, ], time = time - since)
  rates <- cbind(0.001 * exp(0.01 * (own$age - 70)), 0.006 * exp(0.06 * (own$age - 70)))
  risk <- rates[, cause] / rowSums(rates) * (1 - exp(-rowSums(rates) * horizon))
  s <- Score(list(risk), Hist(time, event) ~ 1, own,
    times = horizon, cause = cause, cens.model = "km", se.fit = FALSE
  )
  rows <- rbind(rows, data.frame(
    since, horizon,
    event = cause, null_brier = s$Brier$score$Brier[1], brier = s$Brier$score$Brier[2],
    auc = s$AUC$score$AUC
  ))
}
write.csv(rows, "scores.csv", row.names = FALSE)
