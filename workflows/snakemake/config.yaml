memory_mb: 4000
datasets:
  sst:
    input: raw/sst.mnmean.nc
    options: --anomalies month --threshold density:0.005
  chr22:
    input: raw/1000G_eur_chr22.bed
    options: --threshold r2:0.2
