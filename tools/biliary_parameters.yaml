# The parameters of the `biliary` network. `python -m tools.build_biliary` turns them into its model file.
#
# A node's `rows` map a condition to probabilities and a source; the first condition that holds gives the row.
#   Condition      Terms that must all hold: a binary parent's name (present), or a state of a parent. `a|b` is either.
#   Probabilities  One for each state, or only P(present) for a binary node.
#   Source         A key of `sources`. `~key` means estimated from that source, which gives no such figure directly.
#                  A row without one is assumed: a language model's estimate, where no published figure was found.
# `relative` edges are for the catalog's upper limit of normal, and scale with the limit sent with a result.
# The rows of an intermediate node are starting estimates, which the script fits to its published `frequencies`.

version: "1"
description: >-
  The acute biliary work-up in adults with abdominal pain or jaundice: one primary cause, the diseases that accompany
  it, and intermediate nodes for correlated findings. It extends the network of Haddawy, Kahn and Butarbutar (1994).
  Many parameters are assumed, and each node's origin says which. Not clinically validated.

sources:  # most were read as an abstract or as one table
  haddawy-1994: Medical Physics 21:1185, Tables I and II
  cervellin-2016: PubMed 27826565, 5,340 adult emergency visits for abdominal pain
  fagerstrom-2017: doi 10.1080/00365521.2017.1342140, emergency visits for abdominal pain
  moon-2019: PLOS ONE 14(9):e0216972, 183 adult triage visits for abdominal pain
  zilio-2019: PubMed 30249509, causes of pancreatitis
  everhart-1999: PubMed 10464139, gallstones and cholecystectomy in US adults
  gallaher-2022: doi 10.1001/jama.2022.2350, review of acute cholecystitis
  chen-2020: ANZ J Surg, pages 1598-1603, duct stones in cholecystitis, 19 studies
  tranter-2003: PMC1964371, duct stones at surgery
  zgheib-2019: synapse.koreamed.org/articles/1131140, liver tests in 32,839 patients with cholecystitis
  gruber-1996: PubMed 8780469, fever and white count in 154 cases of cholecystitis
  parker-1997: doi 10.1111/j.1553-2712.1997.tb03643.x, cholecystitis from age 65
  trowbridge-2003: JAMA rational clinical examination of cholecystitis, read second-hand
  wagner-1996: JAMA rational clinical examination of appendicitis, read second-hand
  rockx-2002: repub.eur.nl/pub/116650, 99 norovirus cases
  markogiannakis-2007: World J Gastroenterol 13:432, 150 bowel obstructions
  other-pain-2024: doi 10.1186/s13017-024-00570-7, 167 patients with appendicitis and 169 with other pain
  colic-2016: doi 10.4254/wjh.v8.i36.1629, biliary colic
  mohan-2021: PMC8543341, 262 patients with cholangitis
  duct-stone-enzymes: doi 10.1007/s10620-023-07981-7, transaminases with duct stones
  yang-2008: PubMed 18000708, liver tests and duct stones
  tenner-1994: PubMed 7942684, ALT in gallstone pancreatitis
  enzymes-2014: doi 10.1007/s00261-014-0210-1, enzymes and early imaging in pancreatitis
  ahn-2015: doi 10.14366/usg.14052, the gallbladder wall in hepatitis A
  ultrasound-signs: PubMed 3545628, ultrasound signs in acute and chronic cholecystitis
  villar-2015: J Emerg Med 49:475, stones and secondary signs on bedside ultrasound
  yeo-2018: PMC6112975, CT signs in acute and chronic cholecystitis
  shea-1994: revised estimates of diagnostic test sensitivity and specificity in biliary disease
  kiewiet-2012: PubMed 22798223, meta-analysis of imaging in cholecystitis
  head-to-head-2024: doi 10.1007/s00330-024-10783-8, CT against ultrasound in cholecystitis
  bouassida-2019: doi 10.1007/s11605-019-04459-8, complications in 556 operations for cholecystitis
  duct-ultrasound: single studies of duct stones on ultrasound, sensitivity 0.46 and 0.82 (Pickuth 2000)
  duct-ct: doi 10.1007/s00261-006-9076-1, duct stones on CT in 1,090 patients
  duct-mrcp: doi 10.1007/s00464-022-09744-3, meta-analysis of MRCP
  rud-2019: PMC6953397, Cochrane review of CT for appendicitis
  obstruction-ct-2019: doi 10.1371/journal.pone.0226740, meta-analysis of CT for small bowel obstruction

# The relative frequency of each primary cause in the three age bands, and its multipliers.
causes:
  nonspecific: {by_age: [34, 30, 20], source: ~cervellin-2016}
  other: {by_age: [17, 19, 24], source: ~moon-2019}
  gastroenteritis: {by_age: [14, 10, 7], source: ~moon-2019}
  appendicitis: {by_age: [10, 5, 1.5], female: 0.8, source: ~fagerstrom-2017}
  small_bowel_obstruction: {by_age: [1.5, 4, 8], source: ~fagerstrom-2017}
  renal_colic: {by_age: [9, 11, 5], female: 0.6}
  diverticulitis: {by_age: [0.7, 3.8, 7.3], source: ~cervellin-2016}
  hepatitis: {by_age: [1.2, 1, 0.5]}
  biliary_colic: {by_age: [1.7, 2.8, 3.8], female: 1.6, without_gallbladder: 0, source: ~cervellin-2016}
  cholecystitis: {by_age: [2, 4.2, 8.5], female: 1.15, without_gallbladder: 0, source: ~cervellin-2016}
  choledocholithiasis: {by_age: [0.7, 1.3, 2.8], female: 1.3}
  cholangitis: {by_age: [0.9, 1.3, 4.6], without_gallbladder: 1.3, source: ~moon-2019}
  gallstone_pancreatitis: {by_age: [0.8, 1.4, 2.4], female: 1.35, without_gallbladder: 0.4, source: ~zilio-2019}
  pancreatitis_other: {by_age: [3, 4, 2.6], female: 0.6, source: ~zilio-2019}

nodes:
  age:
    states: [37_or_under, 38_to_64, 65_or_over]
    edges: [38, 65]
    edge_belongs: above
    rows: {default: 0.4 0.38 0.22 ~haddawy-1994}
  sex:
    rows: {default: 0.4 0.6 haddawy-1994}
  gallbladder_absent:
    rows: {default: 0.06 ~everhart-1999}
  cause: {label: Primary cause, kind: cause, parents: [age, sex, gallbladder_absent]}

  # Diseases. One that is not listed here is present exactly when it is the primary cause.
  gallstones:
    parents: [cause, gallbladder_absent, age, sex]
    rows:
      gallbladder_absent: 0 definition
      biliary_colic: 0.98
      cholecystitis: 0.9 gallaher-2022
      gallstone_pancreatitis: 0.94
      choledocholithiasis: 0.8
      cholangitis: 0.6
      pancreatitis_other: 0.05
      37_or_under male: 0.05 haddawy-1994
      37_or_under female: 0.07 haddawy-1994
      male: 0.13 haddawy-1994
      female: 0.2 haddawy-1994
  cholecystitis:
    parents: [cause, gallstones]
    rows:
      cholecystitis: 1 definition
      cholangitis gallstones: 0.15
      gallstone_pancreatitis gallstones: 0.1
      default: 0 definition
  choledocholithiasis:
    parents: [cause, gallstones]
    rows:
      choledocholithiasis: 1 definition
      cholangitis gallstones: 0.8
      cholangitis: 0.45
      gallstone_pancreatitis gallstones: 0.2 tranter-2003
      gallstone_pancreatitis: 0.5
      cholecystitis gallstones: 0.137 chen-2020
      other gallstones: 0.01
      default: 0 definition
  cholangitis:
    parents: [cause, choledocholithiasis]
    rows:
      cholangitis: 1 definition
      gallstone_pancreatitis choledocholithiasis: 0.12
      default: 0 definition
  pancreatitis:
    parents: [cause]
    rows: {gallstone_pancreatitis|pancreatitis_other: 1 definition, default: 0 definition}
  unknown_cause:
    parents: [cause]
    rows: {nonspecific|other: 1 definition, default: 0 definition}

  # History and examination
  ruq_pain:
    parents: [cause]
    rows:
      cholecystitis: 0.88 ~trowbridge-2003
      biliary_colic: 0.8 ~colic-2016
      choledocholithiasis: 0.7
      cholangitis: 0.68 ~mohan-2021
      hepatitis: 0.55
      gallstone_pancreatitis: 0.45
      pancreatitis_other: 0.2
      other: 0.14
      renal_colic|small_bowel_obstruction|nonspecific: 0.08
      default: 0.04
  epigastric_pain:
    parents: [cause]
    rows:
      gallstone_pancreatitis|pancreatitis_other: 0.88
      biliary_colic|choledocholithiasis: 0.45 ~colic-2016
      cholecystitis|cholangitis|hepatitis: 0.35
      other|nonspecific|gastroenteritis|small_bowel_obstruction: 0.25
      appendicitis: 0.12
      default: 0.03
  rlq_pain:
    parents: [cause]
    rows:
      appendicitis: 0.9
      renal_colic: 0.25
      other|nonspecific|gastroenteritis|small_bowel_obstruction|diverticulitis: 0.15
      default: 0.04
  llq_pain:
    parents: [cause]
    rows:
      diverticulitis: 0.85
      renal_colic: 0.25
      other|nonspecific|gastroenteritis|small_bowel_obstruction: 0.13
      default: 0.03
  flank_pain:
    parents: [cause]
    rows: {renal_colic: 0.88, other: 0.1, default: 0.05}
  symptom_hours:
    states: [6_or_under, 6_to_72, over_72]
    edges: [6, 72]
    parents: [cause]
    rows:
      biliary_colic: 0.62 0.22 0.16
      renal_colic: 0.55 0.37 0.08
      cholecystitis: 0.08 0.62 0.3
      hepatitis: 0.02 0.2 0.78
      appendicitis: 0.1 0.75 0.15
      gallstone_pancreatitis|pancreatitis_other|gastroenteritis|small_bowel_obstruction: 0.2 0.62 0.18
      cholangitis|diverticulitis: 0.1 0.58 0.32
      default: 0.27 0.43 0.3
  anorexia:
    parents: [cause]
    rows:
      appendicitis: 0.68 wagner-1996
      hepatitis: 0.8
      cholecystitis: 0.6 ~trowbridge-2003
      nonspecific|other: 0.33 other-pain-2024
      renal_colic|biliary_colic: 0.25
      default: 0.55
  vomiting:
    parents: [cause]
    rows:
      small_bowel_obstruction: 0.786 markogiannakis-2007
      gastroenteritis: 0.74 rockx-2002
      gallstone_pancreatitis|pancreatitis_other: 0.72
      appendicitis: 0.53 ~wagner-1996
      cholecystitis: 0.52 ~parker-1997
      cholangitis: 0.47 mohan-2021
      nonspecific|diverticulitis: 0.22
      other: 0.36
      default: 0.45
  diarrhea:
    parents: [cause]
    rows: {gastroenteritis: 0.87 rockx-2002, diverticulitis: 0.25, appendicitis|other|hepatitis: 0.14, default: 0.07}
  obstipation:
    parents: [cause]
    rows: {small_bowel_obstruction: 0.8 markogiannakis-2007, diverticulitis: 0.12, gastroenteritis: 0.01, default: 0.04}
  similar_prior_symptoms:
    parents: [cause]
    rows:
      biliary_colic: 0.72
      cholecystitis|choledocholithiasis: 0.52
      gallstone_pancreatitis|cholangitis|pancreatitis_other|renal_colic: 0.42
      appendicitis: 0.19 wagner-1996
      gastroenteritis|hepatitis: 0.12
      default: 0.3
  murphy_sign:
    parents: [cholecystitis, cause]
    rows:
      cholecystitis: 0.65 trowbridge-2003
      biliary_colic|choledocholithiasis|cholangitis|gallstone_pancreatitis|hepatitis: 0.15 ~trowbridge-2003
      pancreatitis_other|other: 0.04
      default: 0.015
  abnormal_bowel_sounds:
    parents: [cause]
    rows:
      small_bowel_obstruction: 0.72
      gastroenteritis|gallstone_pancreatitis|pancreatitis_other: 0.36
      other|appendicitis|diverticulitis|cholecystitis: 0.2
      default: 0.09
  rectal_tenderness:
    parents: [cause]
    rows: {appendicitis|diverticulitis: 0.25, other: 0.12, default: 0.07}

  peritonism:
    label: Peritoneal irritation
    kind: intermediate
    states: [none, local, general]
    parents: [cause]
    rows:
      appendicitis: 0.2 0.62 0.18
      cholecystitis: 0.52 0.44 0.04
      diverticulitis: 0.5 0.44 0.06
      gallstone_pancreatitis|pancreatitis_other: 0.64 0.29 0.07
      small_bowel_obstruction: 0.72 0.22 0.06
      other: 0.7 0.21 0.09
      cholangitis: 0.82 0.165 0.015
      default: 0.95 0.049 0.001
    frequencies:
      - {given: appendicitis, finding: rebound_tenderness, value: 0.63, source: wagner-1996}
      - {given: appendicitis, finding: rigidity, value: 0.27, source: wagner-1996}
      - {given: small_bowel_obstruction, finding: guarding, value: 0.373, source: markogiannakis-2007}
      - {given: small_bowel_obstruction, finding: rebound_tenderness, value: 0.046, source: markogiannakis-2007}
  guarding: {parents: [peritonism], rows: {none: 0.07, local: 0.72, general: 0.92}}
  rebound_tenderness: {parents: [peritonism], rows: {none: 0.03, local: 0.55, general: 0.85}}
  rigidity: {parents: [peritonism], rows: {none: 0.003, local: 0.07, general: 0.8}}

  inflammation:
    label: Systemic inflammation
    kind: intermediate
    states: [none, mild, leukocytic, febrile, organ_dysfunction]
    parents: [cholangitis, cholecystitis, cause]
    rows:
      cholangitis: 0.04 0.17 0.13 0.55 0.11
      cholecystitis: 0.13 0.31 0.27 0.25 0.04
      nonspecific: 0.83 0.155 0.009 0.005 0.001
      other: 0.4 0.27 0.15 0.1 0.08
      gastroenteritis: 0.45 0.35 0.07 0.12 0.01
      appendicitis: 0.07 0.35 0.36 0.21 0.01
      small_bowel_obstruction: 0.42 0.33 0.17 0.03 0.05
      renal_colic: 0.58 0.35 0.055 0.012 0.003
      diverticulitis: 0.15 0.45 0.22 0.17 0.01
      hepatitis: 0.62 0.17 0.03 0.15 0.03
      biliary_colic: 0.9 0.093 0.005 0.0015 0.0005
      choledocholithiasis: 0.8 0.175 0.02 0.004 0.001
      gallstone_pancreatitis|pancreatitis_other: 0.2 0.33 0.33 0.07 0.07
    frequencies:
      - {given: cholecystitis, finding: temperature, from: low_fever, value: 0.33, source: gruber-1996}
      - {given: cholecystitis, finding: wbc, from: "11_15", value: 0.7, source: gruber-1996}
      - {given: cholangitis, finding: temperature, from: low_fever, value: 0.6, source: mohan-2021}
      - {given: small_bowel_obstruction, finding: wbc, from: "11_15", value: 0.366, source: markogiannakis-2007}
  temperature:
    parents: [inflammation]
    rows:
      none: 0.98 0.018 0.002
      mild: 0.85 0.14 0.01
      leukocytic: 0.82 0.16 0.02
      febrile: 0.08 0.52 0.4
      organ_dysfunction: 0.45 0.25 0.3
  wbc:
    parents: [inflammation]
    rows:
      none: 0.11 0.74 0.14 0.01
      mild: 0.04 0.33 0.53 0.1
      leukocytic: 0.01 0.06 0.38 0.55
      febrile: 0.06 0.17 0.37 0.4
      organ_dysfunction: 0.18 0.14 0.23 0.45
  crp:
    states: [normal, raised, over_100]
    edges: [10, 100]
    parents: [inflammation]
    rows:
      none: 0.75 0.235 0.015
      mild: 0.25 0.62 0.13
      leukocytic: 0.08 0.42 0.5
      febrile: 0.03 0.37 0.6
      organ_dysfunction: 0.02 0.18 0.8
  chills:
    parents: [inflammation]
    rows: {none: 0.02, mild|leukocytic: 0.07, febrile: 0.5, organ_dysfunction: 0.4}
  heart_rate:
    states: [100_or_under, 101_to_120, over_120]
    edges: [100, 120]
    parents: [inflammation]
    rows:
      none: 0.9 0.09 0.01
      mild: 0.8 0.17 0.03
      leukocytic: 0.62 0.3 0.08
      febrile: 0.48 0.38 0.14
      organ_dysfunction: 0.2 0.35 0.45
  systolic_bp:
    states: [90_or_under, over_90]
    edges: [90]
    parents: [inflammation]
    rows: {none: 0.004 0.996, mild|leukocytic: 0.01 0.99, febrile: 0.03 0.97, organ_dysfunction: 0.55 0.45}
  altered_mental_status:
    parents: [inflammation]
    rows: {none: 0.003, mild|leukocytic: 0.008, febrile: 0.04, organ_dysfunction: 0.35}
  lactate:
    states: [normal, raised, over_4]
    edges: [2, 4]
    parents: [inflammation]
    rows:
      none: 0.92 0.075 0.005
      mild: 0.85 0.14 0.01
      leukocytic|febrile: 0.68 0.28 0.04
      organ_dysfunction: 0.12 0.4 0.48

  liver_pattern:
    label: Liver test pattern
    kind: intermediate
    states: [normal, mild, acute_obstruction, cholestatic, hepatocellular]
    parents: [cholangitis, choledocholithiasis, cause]
    rows:
      cholangitis: 0.02 0.09 0.3 0.55 0.04
      cholecystitis choledocholithiasis: 0.25 0.3 0.28 0.15 0.02
      choledocholithiasis: 0.09 0.16 0.36 0.36 0.03
      hepatitis: 0.005 0.04 0.05 0.055 0.85
      gallstone_pancreatitis: 0.17 0.3 0.46 0.05 0.02
      cholecystitis: 0.64 0.27 0.055 0.03 0.005
      biliary_colic: 0.78 0.165 0.05 0.003 0.002
      pancreatitis_other: 0.56 0.36 0.04 0.035 0.005
      other: 0.72 0.21 0.027 0.035 0.008
      default: 0.92 0.077 0.0015 0.001 0.0005
    frequencies:
      - {given: cholecystitis, finding: bilirubin, value: 0.202, source: zgheib-2019}
      - {given: cholecystitis, finding: ast, value: 0.271, source: zgheib-2019}
      - {given: cholecystitis, finding: alp, value: 0.21, source: zgheib-2019}
      - {given: cholecystitis choledocholithiasis, finding: bilirubin, value: 0.477, source: zgheib-2019}
      - {given: cholecystitis choledocholithiasis, finding: ast, value: 0.628, source: zgheib-2019}
      - {given: cholecystitis choledocholithiasis, finding: alp, value: 0.566, source: zgheib-2019}
      - {given: choledocholithiasis, finding: alt, from: over_500, value: 0.331, source: duct-stone-enzymes}
      - {given: choledocholithiasis, finding: alt, from: over_1000, value: 0.078, source: duct-stone-enzymes}
      - {given: gallstone_pancreatitis, finding: alt, from: over_150, value: 0.48, source: tenner-1994}
      - {given: pancreatitis_other, finding: alt, from: over_150, value: 0.04, source: tenner-1994}
  bilirubin:
    states: [normal, over_1_2, over_2, over_4]
    edges: [1.2, 2, 4]
    parents: [liver_pattern]
    rows:
      normal: 0.93 0.062 0.007 0.001
      mild: 0.58 0.3 0.1 0.02
      acute_obstruction: 0.2 0.3 0.38 0.12
      cholestatic: 0.01 0.04 0.22 0.73
      hepatocellular: 0.1 0.11 0.19 0.6 ~ahn-2015
  jaundice:
    parents: [liver_pattern]
    rows: {normal: 0.002, mild: 0.03, acute_obstruction: 0.3, cholestatic: 0.88, hepatocellular: 0.68}
  alt: &transaminase
    states: [normal, raised, over_150, over_500, over_1000]
    edges: [40, 150, 500, 1000]
    parents: [liver_pattern]
    rows:
      normal: 0.92 0.0775 0.002 0.0003 0.0002
      mild: 0.3 0.62 0.074 0.005 0.001
      acute_obstruction: 0.02 0.16 0.5 0.25 0.07
      cholestatic: 0.08 0.4 0.42 0.085 0.015
      hepatocellular: 0.005 0.025 0.12 0.25 0.6 ~ahn-2015
  ast: *transaminase
  alp:
    states: [normal, raised, over_180, over_360]
    edges: [120, 180, 360]
    relative: true
    parents: [liver_pattern]
    rows:
      normal: 0.91 0.074 0.014 0.002
      mild: 0.55 0.28 0.14 0.03
      acute_obstruction: 0.24 0.3 0.34 0.12
      cholestatic: 0.06 0.13 0.39 0.42
      hepatocellular: 0.27 0.35 0.32 0.06 ~ahn-2015
  ggt:
    states: [normal, raised, over_250]
    edges: [85, 250]
    relative: true
    parents: [liver_pattern]
    rows:
      normal: 0.89 0.1 0.01
      mild: 0.42 0.43 0.15
      acute_obstruction: 0.07 0.3 0.63
      cholestatic: 0.04 0.19 0.77
      hepatocellular: 0.2 0.47 0.33

  pancreatic_enzymes:
    label: Pancreatic enzyme release
    kind: intermediate
    states: [none, slight, marked]
    parents: [cause]
    rows:
      gallstone_pancreatitis: 0.02 0.04 0.94
      pancreatitis_other: 0.06 0.14 0.8
      choledocholithiasis|cholangitis: 0.82 0.165 0.015
      other|small_bowel_obstruction|hepatitis|cholecystitis: 0.87 0.122 0.008
      default: 0.97 0.0295 0.0005
    frequencies:
      - {given: pancreatitis_other, finding: lipase, from: over_180, value: 0.87, source: enzymes-2014}
  lipase:
    states: [normal, raised, over_180, over_600]
    edges: [60, 180, 600]
    relative: true
    parents: [pancreatic_enzymes]
    rows:
      none: 0.88 0.115 0.0048 0.0002
      slight: 0.15 0.62 0.22 0.01
      marked: 0.005 0.035 0.2 0.76
  amylase:
    states: [normal, raised, over_330]
    edges: [110, 330]
    relative: true
    parents: [pancreatic_enzymes]
    rows: {none: 0.93 0.068 0.002, slight: 0.4 0.52 0.08, marked: 0.05 0.15 0.8}

  # Imaging
  gallbladder_appearance:
    label: Appearance of the gallbladder
    kind: intermediate
    states: [normal, reactive, inflamed]
    parents: [cholecystitis, gallstones, cause]
    rows:
      cholecystitis: 0.04 0.12 0.84
      hepatitis: 0.3 0.65 0.05
      biliary_colic: 0.75 0.23 0.02 ~villar-2015
      choledocholithiasis|cholangitis|gallstone_pancreatitis: 0.58 0.38 0.04
      other gallstones: 0.8 0.185 0.015
      gallstones|pancreatitis_other: 0.87 0.125 0.005
      other: 0.93 0.064 0.006
      default: 0.98 0.0195 0.0005
    frequencies:
      - {given: cholecystitis, finding: us_thick_wall, value: 0.79, source: ultrasound-signs}
      - {given: cholecystitis, finding: us_distension, value: 0.64, source: ultrasound-signs}
      - {given: cholecystitis, finding: ct_cholecystitis, value: 0.839, source: head-to-head-2024}
      - {given: cholecystitis, finding: reported_cholecystitis, value: 0.81, source: kiewiet-2012}
      - {given: hepatitis, finding: us_thick_wall, value: 0.7, source: ahn-2015}
  us_thick_wall: {parents: [gallbladder_appearance], rows: {normal: 0.025, reactive: 0.66, inflamed: 0.85}}
  us_pericholecystic_fluid: {parents: [gallbladder_appearance], rows: {normal: 0.004, reactive: 0.14, inflamed: 0.5}}
  us_distension: {parents: [gallbladder_appearance], rows: {normal: 0.04, reactive: 0.25, inflamed: 0.72}}
  us_murphy:
    parents: [gallbladder_appearance]
    rows: {normal: 0.03, reactive: 0.12, inflamed: 0.72 haddawy-1994}
  ct_cholecystitis: {parents: [gallbladder_appearance], rows: {normal: 0.003, reactive: 0.14, inflamed: 0.93}}
  ct_pericholecystic_fluid:
    parents: [gallbladder_appearance]
    rows: {normal: 0.005, reactive: 0.212 yeo-2018, inflamed: 0.664 yeo-2018}
  reported_cholecystitis: {parents: [gallbladder_appearance], rows: {normal: 0.002, reactive: 0.08, inflamed: 0.92}}
  complicated_cholecystitis:
    parents: [cholecystitis]
    rows: {cholecystitis: 0.15 ~bouassida-2019, default: 0.0005}
  hida:
    parents: [cholecystitis, cause]
    rows:
      cholecystitis: 0.96 kiewiet-2012
      choledocholithiasis|cholangitis|hepatitis: 0.3
      default: 0.1 kiewiet-2012
  us_gallstones: {parents: [gallstones], rows: {gallstones: 0.92 ~shea-1994, default: 0.02 ~shea-1994}}
  ct_gallstones: {parents: [gallstones], rows: {gallstones: 0.79 haddawy-1994, default: 0.003 haddawy-1994}}
  mri_gallstones: {parents: [gallstones], rows: {gallstones: 0.92, default: 0.02}}

  duct_caliber:
    label: Caliber of the bile duct
    kind: intermediate
    states: [normal, dilated, wide]
    parents: [choledocholithiasis, gallbladder_absent, cause]
    rows:
      cholangitis: 0.14 0.34 0.52
      choledocholithiasis: 0.22 0.42 0.36 ~duct-ultrasound
      gallstone_pancreatitis: 0.76 0.2 0.04
      gallbladder_absent: 0.82 0.15 0.03
      cholecystitis|biliary_colic|pancreatitis_other: 0.93 0.063 0.007
      other: 0.945 0.03 0.025
      default: 0.985 0.014 0.001
  us_cbd_dilated: {parents: [duct_caliber], rows: {normal: 0.015, dilated: 0.82, wide: 0.97}}
  us_cbd_diameter:
    states: [6_or_under, over_6, over_10]
    edges: [6, 10]
    parents: [duct_caliber]
    rows: {normal: 0.95 0.048 0.002, dilated: 0.14 0.78 0.08, wide: 0.02 0.18 0.8}
  ct_cbd_dilated: {parents: [duct_caliber], rows: {normal: 0.012, dilated: 0.8, wide: 0.98}}
  mri_cbd_dilated: {parents: [duct_caliber], rows: {normal: 0.012, dilated: 0.88, wide: 0.99}}
  # The published false-positive rates come from patients suspected of a duct stone, and are lower in all comers.
  us_cbd_stone:
    parents: [choledocholithiasis]
    rows: {choledocholithiasis: 0.46 duct-ultrasound, default: 0.002 ~duct-ultrasound}
  ct_cbd_stone:
    parents: [choledocholithiasis]
    rows: {choledocholithiasis: 0.71 duct-ct, default: 0.003 ~duct-ct}
  mri_cbd_stone:
    parents: [choledocholithiasis, cause]
    rows:
      choledocholithiasis: 0.85 duct-mrcp
      cholangitis|gallstone_pancreatitis|cholecystitis|biliary_colic: 0.05 ~duct-mrcp
      default: 0.005
  ct_pancreatitis: {parents: [pancreatitis], rows: {pancreatitis: 0.75 ~enzymes-2014, default: 0.003}}
  ct_appendicitis: {parents: [appendicitis], rows: {appendicitis: 0.95 rud-2019, default: 0.005 ~rud-2019}}
  ct_bowel_obstruction:
    parents: [small_bowel_obstruction]
    rows: {small_bowel_obstruction: 0.91 obstruction-ct-2019, default: 0.006 ~obstruction-ct-2019}
  ct_diverticulitis: {parents: [diverticulitis], rows: {diverticulitis: 0.94, default: 0.004}}
  ct_ureteral_stone: {parents: [renal_colic], rows: {renal_colic: 0.9, default: 0.003}}
  free_air:
    parents: [cause]
    rows: {other|diverticulitis: 0.06, appendicitis|small_bowel_obstruction: 0.015, cholecystitis: 0.003, default: 0.0002}
