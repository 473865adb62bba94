# Written by tools/build_biliary.py from tools/biliary_parameters.yaml. Each node's `origins` gives the source of each
# row, by the first condition that holds. `assumed` is a language model's estimate, where no published figure was found;
# `estimated from` is such an estimate guided by the source. The sources are:
#   haddawy-1994: Medical Physics 21:1185, Tables I and II
#   cervellin-2016: PubMed 27826565, 5,340 adult emergency visits for abdominal pain
#   fagerstrom-2017: doi 10.1080/00365521.2017.1342140, emergency visits for abdominal pain
#   moon-2019: PLOS ONE 14(9):e0216972, 183 adult triage visits for abdominal pain
#   zilio-2019: PubMed 30249509, causes of pancreatitis
#   everhart-1999: PubMed 10464139, gallstones and cholecystectomy in US adults
#   gallaher-2022: doi 10.1001/jama.2022.2350, review of acute cholecystitis
#   chen-2020: ANZ J Surg, pages 1598-1603, duct stones in cholecystitis, 19 studies
#   tranter-2003: PMC1964371, duct stones at surgery
#   zgheib-2019: synapse.koreamed.org/articles/1131140, liver tests in 32,839 patients with cholecystitis
#   gruber-1996: PubMed 8780469, fever and white count in 154 cases of cholecystitis
#   parker-1997: doi 10.1111/j.1553-2712.1997.tb03643.x, cholecystitis from age 65
#   trowbridge-2003: JAMA rational clinical examination of cholecystitis, read second-hand
#   wagner-1996: JAMA rational clinical examination of appendicitis, read second-hand
#   rockx-2002: repub.eur.nl/pub/116650, 99 norovirus cases
#   markogiannakis-2007: World J Gastroenterol 13:432, 150 bowel obstructions
#   other-pain-2024: doi 10.1186/s13017-024-00570-7, 167 patients with appendicitis and 169 with other pain
#   colic-2016: doi 10.4254/wjh.v8.i36.1629, biliary colic
#   mohan-2021: PMC8543341, 262 patients with cholangitis
#   duct-stone-enzymes: doi 10.1007/s10620-023-07981-7, transaminases with duct stones
#   yang-2008: PubMed 18000708, liver tests and duct stones
#   tenner-1994: PubMed 7942684, ALT in gallstone pancreatitis
#   enzymes-2014: doi 10.1007/s00261-014-0210-1, enzymes and early imaging in pancreatitis
#   ahn-2015: doi 10.14366/usg.14052, the gallbladder wall in hepatitis A
#   ultrasound-signs: PubMed 3545628, ultrasound signs in acute and chronic cholecystitis
#   villar-2015: J Emerg Med 49:475, stones and secondary signs on bedside ultrasound
#   yeo-2018: PMC6112975, CT signs in acute and chronic cholecystitis
#   shea-1994: revised estimates of diagnostic test sensitivity and specificity in biliary disease
#   kiewiet-2012: PubMed 22798223, meta-analysis of imaging in cholecystitis
#   head-to-head-2024: doi 10.1007/s00330-024-10783-8, CT against ultrasound in cholecystitis
#   bouassida-2019: doi 10.1007/s11605-019-04459-8, complications in 556 operations for cholecystitis
#   duct-ultrasound: single studies of duct stones on ultrasound, sensitivity 0.46 and 0.82 (Pickuth 2000)
#   duct-ct: doi 10.1007/s00261-006-9076-1, duct stones on CT in 1,090 patients
#   duct-mrcp: doi 10.1007/s00464-022-09744-3, meta-analysis of MRCP
#   rud-2019: PMC6953397, Cochrane review of CT for appendicitis
#   obstruction-ct-2019: doi 10.1371/journal.pone.0226740, meta-analysis of CT for small bowel obstruction
name: biliary
version: '1'
description: 'The acute biliary work-up in adults with abdominal pain or jaundice: one primary cause, the diseases that
  accompany it, and intermediate nodes for correlated findings. It extends the network of Haddawy, Kahn and Butarbutar (1994).
  Many parameters are assumed, and each node''s origin says which. Not clinically validated.'
nodes:
  age:
    label: Age
    kind: demographic
    states: [37_or_under, 38_to_64, 65_or_over]
    measure:
      unit: years
      plausible: [0.0, 125.0]
      edges: [38, 65]
      edge_belongs: above
    origin: estimated from haddawy-1994
    origins: {default: estimated from haddawy-1994}
    table:
      prior: [0.4, 0.38, 0.22]
  sex:
    label: Sex
    kind: demographic
    states: [male, female]
    origin: haddawy-1994
    origins: {default: haddawy-1994}
    table:
      prior: [0.4, 0.6]
  gallbladder_absent:
    label: Gallbladder removed
    kind: bedside
    states: [absent, present]
    origin: estimated from everhart-1999
    origins: {default: estimated from everhart-1999}
    table:
      prior: [0.94, 0.06]
  cause:
    label: Primary cause
    kind: cause
    states: [nonspecific, other, gastroenteritis, appendicitis, small_bowel_obstruction, renal_colic, diverticulitis, hepatitis,
      biliary_colic, cholecystitis, choledocholithiasis, cholangitis, gallstone_pancreatitis, pancreatitis_other]
    parents: [age, sex, gallbladder_absent]
    origin: estimated from cervellin-2016 (nonspecific, diverticulitis, biliary_colic, cholecystitis); estimated from moon-2019
      (other, gastroenteritis, cholangitis); estimated from fagerstrom-2017 (appendicitis, small_bowel_obstruction); assumed
      (renal_colic, hepatitis, choledocholithiasis); estimated from zilio-2019 (gallstone_pancreatitis, pancreatitis_other)
    origins: {nonspecific: estimated from cervellin-2016, other: estimated from moon-2019, gastroenteritis: estimated from
        moon-2019, appendicitis: estimated from fagerstrom-2017, small_bowel_obstruction: estimated from fagerstrom-2017,
      renal_colic: assumed, diverticulitis: estimated from cervellin-2016, hepatitis: assumed, biliary_colic: estimated
        from cervellin-2016, cholecystitis: estimated from cervellin-2016, choledocholithiasis: assumed, cholangitis: estimated
        from moon-2019, gallstone_pancreatitis: estimated from zilio-2019, pancreatitis_other: estimated from zilio-2019}
    table:
      37_or_under, male, absent: [0.3523, 0.1762, 0.1451, 0.1036, 0.0155, 0.0933, 0.0073, 0.0124, 0.0176, 0.0207, 0.0073,
        0.0093, 0.0083, 0.0311]
      37_or_under, male, present: [0.3671, 0.1836, 0.1512, 0.108, 0.0162, 0.0972, 0.0076, 0.013, 0.0, 0.0, 0.0076, 0.0126,
        0.0035, 0.0324]
      37_or_under, female, absent: [0.3717, 0.1858, 0.153, 0.0874, 0.0164, 0.059, 0.0076, 0.0131, 0.0297, 0.0251, 0.0099,
        0.0098, 0.0118, 0.0197]
      37_or_under, female, present: [0.3949, 0.1974, 0.1626, 0.0929, 0.0174, 0.0627, 0.0081, 0.0139, 0.0, 0.0, 0.0106, 0.0136,
        0.005, 0.0209]
      38_to_64, male, absent: [0.3036, 0.1923, 0.1012, 0.0506, 0.0405, 0.1113, 0.0385, 0.0101, 0.0283, 0.0425, 0.0132, 0.0132,
        0.0142, 0.0405]
      38_to_64, male, present: [0.3285, 0.208, 0.1095, 0.0547, 0.0438, 0.1204, 0.0416, 0.0109, 0.0, 0.0, 0.0142, 0.0185,
        0.0061, 0.0438]
      38_to_64, female, absent: [0.3158, 0.2, 0.1053, 0.0421, 0.0421, 0.0695, 0.04, 0.0105, 0.0472, 0.0508, 0.0178, 0.0137,
        0.0199, 0.0253]
      38_to_64, female, present: [0.3532, 0.2237, 0.1177, 0.0471, 0.0471, 0.0777, 0.0447, 0.0118, 0.0, 0.0, 0.0199, 0.0199,
        0.0089, 0.0283]
      65_or_over, male, absent: [0.2041, 0.245, 0.0714, 0.0153, 0.0816, 0.051, 0.0745, 0.0051, 0.0388, 0.0867, 0.0286, 0.0469,
        0.0245, 0.0265]
      65_or_over, male, present: [0.2335, 0.2804, 0.0817, 0.0175, 0.0934, 0.0584, 0.0852, 0.0058, 0.0, 0.0, 0.0327, 0.0698,
        0.0112, 0.0304]
      65_or_over, female, absent: [0.2002, 0.2403, 0.0701, 0.012, 0.0801, 0.03, 0.0731, 0.005, 0.0609, 0.0979, 0.0364, 0.046,
        0.0324, 0.0156]
      65_or_over, female, present: [0.2396, 0.2875, 0.0839, 0.0144, 0.0958, 0.0359, 0.0875, 0.006, 0.0, 0.0, 0.0436, 0.0716,
        0.0155, 0.0187]
  gallstones:
    label: Gallstones
    kind: disease
    states: [absent, present]
    parents: [cause, gallbladder_absent, age, sex]
    origin: definition (gallbladder_absent); assumed (biliary_colic, gallstone_pancreatitis, choledocholithiasis, cholangitis,
      pancreatitis_other); gallaher-2022 (cholecystitis); haddawy-1994 (37_or_under with male, 37_or_under with female,
      male, female)
    origins: {gallbladder_absent: definition, biliary_colic: assumed, cholecystitis: gallaher-2022, gallstone_pancreatitis: assumed,
      choledocholithiasis: assumed, cholangitis: assumed, pancreatitis_other: assumed, 37_or_under male: haddawy-1994, 37_or_under female: haddawy-1994,
      male: haddawy-1994, female: haddawy-1994}
    table:
      nonspecific, absent, 37_or_under, male: [0.95, 0.05]
      nonspecific, absent, 37_or_under, female: [0.93, 0.07]
      nonspecific, absent, 38_to_64, male: [0.87, 0.13]
      nonspecific, absent, 38_to_64, female: [0.8, 0.2]
      nonspecific, absent, 65_or_over, male: [0.87, 0.13]
      nonspecific, absent, 65_or_over, female: [0.8, 0.2]
      nonspecific, present, 37_or_under, male: [1.0, 0.0]
      nonspecific, present, 37_or_under, female: [1.0, 0.0]
      nonspecific, present, 38_to_64, male: [1.0, 0.0]
      nonspecific, present, 38_to_64, female: [1.0, 0.0]
      nonspecific, present, 65_or_over, male: [1.0, 0.0]
      nonspecific, present, 65_or_over, female: [1.0, 0.0]
      other, absent, 37_or_under, male: [0.95, 0.05]
      other, absent, 37_or_under, female: [0.93, 0.07]
      other, absent, 38_to_64, male: [0.87, 0.13]
      other, absent, 38_to_64, female: [0.8, 0.2]
      other, absent, 65_or_over, male: [0.87, 0.13]
      other, absent, 65_or_over, female: [0.8, 0.2]
      other, present, 37_or_under, male: [1.0, 0.0]
      other, present, 37_or_under, female: [1.0, 0.0]
      other, present, 38_to_64, male: [1.0, 0.0]
      other, present, 38_to_64, female: [1.0, 0.0]
      other, present, 65_or_over, male: [1.0, 0.0]
      other, present, 65_or_over, female: [1.0, 0.0]
      gastroenteritis, absent, 37_or_under, male: [0.95, 0.05]
      gastroenteritis, absent, 37_or_under, female: [0.93, 0.07]
      gastroenteritis, absent, 38_to_64, male: [0.87, 0.13]
      gastroenteritis, absent, 38_to_64, female: [0.8, 0.2]
      gastroenteritis, absent, 65_or_over, male: [0.87, 0.13]
      gastroenteritis, absent, 65_or_over, female: [0.8, 0.2]
      gastroenteritis, present, 37_or_under, male: [1.0, 0.0]
      gastroenteritis, present, 37_or_under, female: [1.0, 0.0]
      gastroenteritis, present, 38_to_64, male: [1.0, 0.0]
      gastroenteritis, present, 38_to_64, female: [1.0, 0.0]
      gastroenteritis, present, 65_or_over, male: [1.0, 0.0]
      gastroenteritis, present, 65_or_over, female: [1.0, 0.0]
      appendicitis, absent, 37_or_under, male: [0.95, 0.05]
      appendicitis, absent, 37_or_under, female: [0.93, 0.07]
      appendicitis, absent, 38_to_64, male: [0.87, 0.13]
      appendicitis, absent, 38_to_64, female: [0.8, 0.2]
      appendicitis, absent, 65_or_over, male: [0.87, 0.13]
      appendicitis, absent, 65_or_over, female: [0.8, 0.2]
      appendicitis, present, 37_or_under, male: [1.0, 0.0]
      appendicitis, present, 37_or_under, female: [1.0, 0.0]
      appendicitis, present, 38_to_64, male: [1.0, 0.0]
      appendicitis, present, 38_to_64, female: [1.0, 0.0]
      appendicitis, present, 65_or_over, male: [1.0, 0.0]
      appendicitis, present, 65_or_over, female: [1.0, 0.0]
      small_bowel_obstruction, absent, 37_or_under, male: [0.95, 0.05]
      small_bowel_obstruction, absent, 37_or_under, female: [0.93, 0.07]
      small_bowel_obstruction, absent, 38_to_64, male: [0.87, 0.13]
      small_bowel_obstruction, absent, 38_to_64, female: [0.8, 0.2]
      small_bowel_obstruction, absent, 65_or_over, male: [0.87, 0.13]
      small_bowel_obstruction, absent, 65_or_over, female: [0.8, 0.2]
      small_bowel_obstruction, present, 37_or_under, male: [1.0, 0.0]
      small_bowel_obstruction, present, 37_or_under, female: [1.0, 0.0]
      small_bowel_obstruction, present, 38_to_64, male: [1.0, 0.0]
      small_bowel_obstruction, present, 38_to_64, female: [1.0, 0.0]
      small_bowel_obstruction, present, 65_or_over, male: [1.0, 0.0]
      small_bowel_obstruction, present, 65_or_over, female: [1.0, 0.0]
      renal_colic, absent, 37_or_under, male: [0.95, 0.05]
      renal_colic, absent, 37_or_under, female: [0.93, 0.07]
      renal_colic, absent, 38_to_64, male: [0.87, 0.13]
      renal_colic, absent, 38_to_64, female: [0.8, 0.2]
      renal_colic, absent, 65_or_over, male: [0.87, 0.13]
      renal_colic, absent, 65_or_over, female: [0.8, 0.2]
      renal_colic, present, 37_or_under, male: [1.0, 0.0]
      renal_colic, present, 37_or_under, female: [1.0, 0.0]
      renal_colic, present, 38_to_64, male: [1.0, 0.0]
      renal_colic, present, 38_to_64, female: [1.0, 0.0]
      renal_colic, present, 65_or_over, male: [1.0, 0.0]
      renal_colic, present, 65_or_over, female: [1.0, 0.0]
      diverticulitis, absent, 37_or_under, male: [0.95, 0.05]
      diverticulitis, absent, 37_or_under, female: [0.93, 0.07]
      diverticulitis, absent, 38_to_64, male: [0.87, 0.13]
      diverticulitis, absent, 38_to_64, female: [0.8, 0.2]
      diverticulitis, absent, 65_or_over, male: [0.87, 0.13]
      diverticulitis, absent, 65_or_over, female: [0.8, 0.2]
      diverticulitis, present, 37_or_under, male: [1.0, 0.0]
      diverticulitis, present, 37_or_under, female: [1.0, 0.0]
      diverticulitis, present, 38_to_64, male: [1.0, 0.0]
      diverticulitis, present, 38_to_64, female: [1.0, 0.0]
      diverticulitis, present, 65_or_over, male: [1.0, 0.0]
      diverticulitis, present, 65_or_over, female: [1.0, 0.0]
      hepatitis, absent, 37_or_under, male: [0.95, 0.05]
      hepatitis, absent, 37_or_under, female: [0.93, 0.07]
      hepatitis, absent, 38_to_64, male: [0.87, 0.13]
      hepatitis, absent, 38_to_64, female: [0.8, 0.2]
      hepatitis, absent, 65_or_over, male: [0.87, 0.13]
      hepatitis, absent, 65_or_over, female: [0.8, 0.2]
      hepatitis, present, 37_or_under, male: [1.0, 0.0]
      hepatitis, present, 37_or_under, female: [1.0, 0.0]
      hepatitis, present, 38_to_64, male: [1.0, 0.0]
      hepatitis, present, 38_to_64, female: [1.0, 0.0]
      hepatitis, present, 65_or_over, male: [1.0, 0.0]
      hepatitis, present, 65_or_over, female: [1.0, 0.0]
      biliary_colic, absent, 37_or_under, male: [0.02, 0.98]
      biliary_colic, absent, 37_or_under, female: [0.02, 0.98]
      biliary_colic, absent, 38_to_64, male: [0.02, 0.98]
      biliary_colic, absent, 38_to_64, female: [0.02, 0.98]
      biliary_colic, absent, 65_or_over, male: [0.02, 0.98]
      biliary_colic, absent, 65_or_over, female: [0.02, 0.98]
      biliary_colic, present, 37_or_under, male: [1.0, 0.0]
      biliary_colic, present, 37_or_under, female: [1.0, 0.0]
      biliary_colic, present, 38_to_64, male: [1.0, 0.0]
      biliary_colic, present, 38_to_64, female: [1.0, 0.0]
      biliary_colic, present, 65_or_over, male: [1.0, 0.0]
      biliary_colic, present, 65_or_over, female: [1.0, 0.0]
      cholecystitis, absent, 37_or_under, male: [0.1, 0.9]
      cholecystitis, absent, 37_or_under, female: [0.1, 0.9]
      cholecystitis, absent, 38_to_64, male: [0.1, 0.9]
      cholecystitis, absent, 38_to_64, female: [0.1, 0.9]
      cholecystitis, absent, 65_or_over, male: [0.1, 0.9]
      cholecystitis, absent, 65_or_over, female: [0.1, 0.9]
      cholecystitis, present, 37_or_under, male: [1.0, 0.0]
      cholecystitis, present, 37_or_under, female: [1.0, 0.0]
      cholecystitis, present, 38_to_64, male: [1.0, 0.0]
      cholecystitis, present, 38_to_64, female: [1.0, 0.0]
      cholecystitis, present, 65_or_over, male: [1.0, 0.0]
      cholecystitis, present, 65_or_over, female: [1.0, 0.0]
      choledocholithiasis, absent, 37_or_under, male: [0.2, 0.8]
      choledocholithiasis, absent, 37_or_under, female: [0.2, 0.8]
      choledocholithiasis, absent, 38_to_64, male: [0.2, 0.8]
      choledocholithiasis, absent, 38_to_64, female: [0.2, 0.8]
      choledocholithiasis, absent, 65_or_over, male: [0.2, 0.8]
      choledocholithiasis, absent, 65_or_over, female: [0.2, 0.8]
      choledocholithiasis, present, 37_or_under, male: [1.0, 0.0]
      choledocholithiasis, present, 37_or_under, female: [1.0, 0.0]
      choledocholithiasis, present, 38_to_64, male: [1.0, 0.0]
      choledocholithiasis, present, 38_to_64, female: [1.0, 0.0]
      choledocholithiasis, present, 65_or_over, male: [1.0, 0.0]
      choledocholithiasis, present, 65_or_over, female: [1.0, 0.0]
      cholangitis, absent, 37_or_under, male: [0.4, 0.6]
      cholangitis, absent, 37_or_under, female: [0.4, 0.6]
      cholangitis, absent, 38_to_64, male: [0.4, 0.6]
      cholangitis, absent, 38_to_64, female: [0.4, 0.6]
      cholangitis, absent, 65_or_over, male: [0.4, 0.6]
      cholangitis, absent, 65_or_over, female: [0.4, 0.6]
      cholangitis, present, 37_or_under, male: [1.0, 0.0]
      cholangitis, present, 37_or_under, female: [1.0, 0.0]
      cholangitis, present, 38_to_64, male: [1.0, 0.0]
      cholangitis, present, 38_to_64, female: [1.0, 0.0]
      cholangitis, present, 65_or_over, male: [1.0, 0.0]
      cholangitis, present, 65_or_over, female: [1.0, 0.0]
      gallstone_pancreatitis, absent, 37_or_under, male: [0.06, 0.94]
      gallstone_pancreatitis, absent, 37_or_under, female: [0.06, 0.94]
      gallstone_pancreatitis, absent, 38_to_64, male: [0.06, 0.94]
      gallstone_pancreatitis, absent, 38_to_64, female: [0.06, 0.94]
      gallstone_pancreatitis, absent, 65_or_over, male: [0.06, 0.94]
      gallstone_pancreatitis, absent, 65_or_over, female: [0.06, 0.94]
      gallstone_pancreatitis, present, 37_or_under, male: [1.0, 0.0]
      gallstone_pancreatitis, present, 37_or_under, female: [1.0, 0.0]
      gallstone_pancreatitis, present, 38_to_64, male: [1.0, 0.0]
      gallstone_pancreatitis, present, 38_to_64, female: [1.0, 0.0]
      gallstone_pancreatitis, present, 65_or_over, male: [1.0, 0.0]
      gallstone_pancreatitis, present, 65_or_over, female: [1.0, 0.0]
      pancreatitis_other, absent, 37_or_under, male: [0.95, 0.05]
      pancreatitis_other, absent, 37_or_under, female: [0.95, 0.05]
      pancreatitis_other, absent, 38_to_64, male: [0.95, 0.05]
      pancreatitis_other, absent, 38_to_64, female: [0.95, 0.05]
      pancreatitis_other, absent, 65_or_over, male: [0.95, 0.05]
      pancreatitis_other, absent, 65_or_over, female: [0.95, 0.05]
      pancreatitis_other, present, 37_or_under, male: [1.0, 0.0]
      pancreatitis_other, present, 37_or_under, female: [1.0, 0.0]
      pancreatitis_other, present, 38_to_64, male: [1.0, 0.0]
      pancreatitis_other, present, 38_to_64, female: [1.0, 0.0]
      pancreatitis_other, present, 65_or_over, male: [1.0, 0.0]
      pancreatitis_other, present, 65_or_over, female: [1.0, 0.0]
  cholecystitis:
    label: Cholecystitis
    kind: disease
    states: [absent, present]
    parents: [cause, gallstones]
    origin: definition (cholecystitis, otherwise); assumed (cholangitis with gallstones, gallstone_pancreatitis with gallstones)
    origins: {cholecystitis: definition, cholangitis gallstones: assumed, gallstone_pancreatitis gallstones: assumed, default: definition}
    table:
      nonspecific, absent: [1.0, 0.0]
      nonspecific, present: [1.0, 0.0]
      other, absent: [1.0, 0.0]
      other, present: [1.0, 0.0]
      gastroenteritis, absent: [1.0, 0.0]
      gastroenteritis, present: [1.0, 0.0]
      appendicitis, absent: [1.0, 0.0]
      appendicitis, present: [1.0, 0.0]
      small_bowel_obstruction, absent: [1.0, 0.0]
      small_bowel_obstruction, present: [1.0, 0.0]
      renal_colic, absent: [1.0, 0.0]
      renal_colic, present: [1.0, 0.0]
      diverticulitis, absent: [1.0, 0.0]
      diverticulitis, present: [1.0, 0.0]
      hepatitis, absent: [1.0, 0.0]
      hepatitis, present: [1.0, 0.0]
      biliary_colic, absent: [1.0, 0.0]
      biliary_colic, present: [1.0, 0.0]
      cholecystitis, absent: [0.0, 1.0]
      cholecystitis, present: [0.0, 1.0]
      choledocholithiasis, absent: [1.0, 0.0]
      choledocholithiasis, present: [1.0, 0.0]
      cholangitis, absent: [1.0, 0.0]
      cholangitis, present: [0.85, 0.15]
      gallstone_pancreatitis, absent: [1.0, 0.0]
      gallstone_pancreatitis, present: [0.9, 0.1]
      pancreatitis_other, absent: [1.0, 0.0]
      pancreatitis_other, present: [1.0, 0.0]
  biliary_colic:
    label: Biliary colic
    kind: disease
    states: [absent, present]
    parents: [cause]
    origin: definition
    origins: {biliary_colic: definition, default: definition}
    table:
      nonspecific: [1.0, 0.0]
      other: [1.0, 0.0]
      gastroenteritis: [1.0, 0.0]
      appendicitis: [1.0, 0.0]
      small_bowel_obstruction: [1.0, 0.0]
      renal_colic: [1.0, 0.0]
      diverticulitis: [1.0, 0.0]
      hepatitis: [1.0, 0.0]
      biliary_colic: [0.0, 1.0]
      cholecystitis: [1.0, 0.0]
      choledocholithiasis: [1.0, 0.0]
      cholangitis: [1.0, 0.0]
      gallstone_pancreatitis: [1.0, 0.0]
      pancreatitis_other: [1.0, 0.0]
  choledocholithiasis:
    label: Bile duct stone
    kind: disease
    states: [absent, present]
    parents: [cause, gallstones]
    origin: definition (choledocholithiasis, otherwise); assumed (cholangitis with gallstones, cholangitis, gallstone_pancreatitis,
      other with gallstones); tranter-2003 (gallstone_pancreatitis with gallstones); chen-2020 (cholecystitis with gallstones)
    origins: {choledocholithiasis: definition, cholangitis gallstones: assumed, cholangitis: assumed, gallstone_pancreatitis gallstones: tranter-2003,
      gallstone_pancreatitis: assumed, cholecystitis gallstones: chen-2020, other gallstones: assumed, default: definition}
    table:
      nonspecific, absent: [1.0, 0.0]
      nonspecific, present: [1.0, 0.0]
      other, absent: [1.0, 0.0]
      other, present: [0.99, 0.01]
      gastroenteritis, absent: [1.0, 0.0]
      gastroenteritis, present: [1.0, 0.0]
      appendicitis, absent: [1.0, 0.0]
      appendicitis, present: [1.0, 0.0]
      small_bowel_obstruction, absent: [1.0, 0.0]
      small_bowel_obstruction, present: [1.0, 0.0]
      renal_colic, absent: [1.0, 0.0]
      renal_colic, present: [1.0, 0.0]
      diverticulitis, absent: [1.0, 0.0]
      diverticulitis, present: [1.0, 0.0]
      hepatitis, absent: [1.0, 0.0]
      hepatitis, present: [1.0, 0.0]
      biliary_colic, absent: [1.0, 0.0]
      biliary_colic, present: [1.0, 0.0]
      cholecystitis, absent: [1.0, 0.0]
      cholecystitis, present: [0.863, 0.137]
      choledocholithiasis, absent: [0.0, 1.0]
      choledocholithiasis, present: [0.0, 1.0]
      cholangitis, absent: [0.55, 0.45]
      cholangitis, present: [0.2, 0.8]
      gallstone_pancreatitis, absent: [0.5, 0.5]
      gallstone_pancreatitis, present: [0.8, 0.2]
      pancreatitis_other, absent: [1.0, 0.0]
      pancreatitis_other, present: [1.0, 0.0]
  cholangitis:
    label: Cholangitis
    kind: disease
    states: [absent, present]
    parents: [cause, choledocholithiasis]
    origin: definition (cholangitis, otherwise); assumed (gallstone_pancreatitis with choledocholithiasis)
    origins: {cholangitis: definition, gallstone_pancreatitis choledocholithiasis: assumed, default: definition}
    table:
      nonspecific, absent: [1.0, 0.0]
      nonspecific, present: [1.0, 0.0]
      other, absent: [1.0, 0.0]
      other, present: [1.0, 0.0]
      gastroenteritis, absent: [1.0, 0.0]
      gastroenteritis, present: [1.0, 0.0]
      appendicitis, absent: [1.0, 0.0]
      appendicitis, present: [1.0, 0.0]
      small_bowel_obstruction, absent: [1.0, 0.0]
      small_bowel_obstruction, present: [1.0, 0.0]
      renal_colic, absent: [1.0, 0.0]
      renal_colic, present: [1.0, 0.0]
      diverticulitis, absent: [1.0, 0.0]
      diverticulitis, present: [1.0, 0.0]
      hepatitis, absent: [1.0, 0.0]
      hepatitis, present: [1.0, 0.0]
      biliary_colic, absent: [1.0, 0.0]
      biliary_colic, present: [1.0, 0.0]
      cholecystitis, absent: [1.0, 0.0]
      cholecystitis, present: [1.0, 0.0]
      choledocholithiasis, absent: [1.0, 0.0]
      choledocholithiasis, present: [1.0, 0.0]
      cholangitis, absent: [0.0, 1.0]
      cholangitis, present: [0.0, 1.0]
      gallstone_pancreatitis, absent: [1.0, 0.0]
      gallstone_pancreatitis, present: [0.88, 0.12]
      pancreatitis_other, absent: [1.0, 0.0]
      pancreatitis_other, present: [1.0, 0.0]
  pancreatitis:
    label: Pancreatitis
    kind: disease
    states: [absent, present]
    parents: [cause]
    origin: definition
    origins: {gallstone_pancreatitis|pancreatitis_other: definition, default: definition}
    table:
      nonspecific: [1.0, 0.0]
      other: [1.0, 0.0]
      gastroenteritis: [1.0, 0.0]
      appendicitis: [1.0, 0.0]
      small_bowel_obstruction: [1.0, 0.0]
      renal_colic: [1.0, 0.0]
      diverticulitis: [1.0, 0.0]
      hepatitis: [1.0, 0.0]
      biliary_colic: [1.0, 0.0]
      cholecystitis: [1.0, 0.0]
      choledocholithiasis: [1.0, 0.0]
      cholangitis: [1.0, 0.0]
      gallstone_pancreatitis: [0.0, 1.0]
      pancreatitis_other: [0.0, 1.0]
  hepatitis:
    label: Hepatitis
    kind: disease
    states: [absent, present]
    parents: [cause]
    origin: definition
    origins: {hepatitis: definition, default: definition}
    table:
      nonspecific: [1.0, 0.0]
      other: [1.0, 0.0]
      gastroenteritis: [1.0, 0.0]
      appendicitis: [1.0, 0.0]
      small_bowel_obstruction: [1.0, 0.0]
      renal_colic: [1.0, 0.0]
      diverticulitis: [1.0, 0.0]
      hepatitis: [0.0, 1.0]
      biliary_colic: [1.0, 0.0]
      cholecystitis: [1.0, 0.0]
      choledocholithiasis: [1.0, 0.0]
      cholangitis: [1.0, 0.0]
      gallstone_pancreatitis: [1.0, 0.0]
      pancreatitis_other: [1.0, 0.0]
  appendicitis:
    label: Appendicitis
    kind: disease
    states: [absent, present]
    parents: [cause]
    origin: definition
    origins: {appendicitis: definition, default: definition}
    table:
      nonspecific: [1.0, 0.0]
      other: [1.0, 0.0]
      gastroenteritis: [1.0, 0.0]
      appendicitis: [0.0, 1.0]
      small_bowel_obstruction: [1.0, 0.0]
      renal_colic: [1.0, 0.0]
      diverticulitis: [1.0, 0.0]
      hepatitis: [1.0, 0.0]
      biliary_colic: [1.0, 0.0]
      cholecystitis: [1.0, 0.0]
      choledocholithiasis: [1.0, 0.0]
      cholangitis: [1.0, 0.0]
      gallstone_pancreatitis: [1.0, 0.0]
      pancreatitis_other: [1.0, 0.0]
  gastroenteritis:
    label: Gastroenteritis
    kind: disease
    states: [absent, present]
    parents: [cause]
    origin: definition
    origins: {gastroenteritis: definition, default: definition}
    table:
      nonspecific: [1.0, 0.0]
      other: [1.0, 0.0]
      gastroenteritis: [0.0, 1.0]
      appendicitis: [1.0, 0.0]
      small_bowel_obstruction: [1.0, 0.0]
      renal_colic: [1.0, 0.0]
      diverticulitis: [1.0, 0.0]
      hepatitis: [1.0, 0.0]
      biliary_colic: [1.0, 0.0]
      cholecystitis: [1.0, 0.0]
      choledocholithiasis: [1.0, 0.0]
      cholangitis: [1.0, 0.0]
      gallstone_pancreatitis: [1.0, 0.0]
      pancreatitis_other: [1.0, 0.0]
  small_bowel_obstruction:
    label: Small bowel obstruction
    kind: disease
    states: [absent, present]
    parents: [cause]
    origin: definition
    origins: {small_bowel_obstruction: definition, default: definition}
    table:
      nonspecific: [1.0, 0.0]
      other: [1.0, 0.0]
      gastroenteritis: [1.0, 0.0]
      appendicitis: [1.0, 0.0]
      small_bowel_obstruction: [0.0, 1.0]
      renal_colic: [1.0, 0.0]
      diverticulitis: [1.0, 0.0]
      hepatitis: [1.0, 0.0]
      biliary_colic: [1.0, 0.0]
      cholecystitis: [1.0, 0.0]
      choledocholithiasis: [1.0, 0.0]
      cholangitis: [1.0, 0.0]
      gallstone_pancreatitis: [1.0, 0.0]
      pancreatitis_other: [1.0, 0.0]
  renal_colic:
    label: Renal colic
    kind: disease
    states: [absent, present]
    parents: [cause]
    origin: definition
    origins: {renal_colic: definition, default: definition}
    table:
      nonspecific: [1.0, 0.0]
      other: [1.0, 0.0]
      gastroenteritis: [1.0, 0.0]
      appendicitis: [1.0, 0.0]
      small_bowel_obstruction: [1.0, 0.0]
      renal_colic: [0.0, 1.0]
      diverticulitis: [1.0, 0.0]
      hepatitis: [1.0, 0.0]
      biliary_colic: [1.0, 0.0]
      cholecystitis: [1.0, 0.0]
      choledocholithiasis: [1.0, 0.0]
      cholangitis: [1.0, 0.0]
      gallstone_pancreatitis: [1.0, 0.0]
      pancreatitis_other: [1.0, 0.0]
  diverticulitis:
    label: Diverticulitis
    kind: disease
    states: [absent, present]
    parents: [cause]
    origin: definition
    origins: {diverticulitis: definition, default: definition}
    table:
      nonspecific: [1.0, 0.0]
      other: [1.0, 0.0]
      gastroenteritis: [1.0, 0.0]
      appendicitis: [1.0, 0.0]
      small_bowel_obstruction: [1.0, 0.0]
      renal_colic: [1.0, 0.0]
      diverticulitis: [0.0, 1.0]
      hepatitis: [1.0, 0.0]
      biliary_colic: [1.0, 0.0]
      cholecystitis: [1.0, 0.0]
      choledocholithiasis: [1.0, 0.0]
      cholangitis: [1.0, 0.0]
      gallstone_pancreatitis: [1.0, 0.0]
      pancreatitis_other: [1.0, 0.0]
  unknown_cause:
    label: Pain of unknown cause
    kind: disease
    states: [absent, present]
    parents: [cause]
    origin: definition
    origins: {nonspecific|other: definition, default: definition}
    table:
      nonspecific: [0.0, 1.0]
      other: [0.0, 1.0]
      gastroenteritis: [1.0, 0.0]
      appendicitis: [1.0, 0.0]
      small_bowel_obstruction: [1.0, 0.0]
      renal_colic: [1.0, 0.0]
      diverticulitis: [1.0, 0.0]
      hepatitis: [1.0, 0.0]
      biliary_colic: [1.0, 0.0]
      cholecystitis: [1.0, 0.0]
      choledocholithiasis: [1.0, 0.0]
      cholangitis: [1.0, 0.0]
      gallstone_pancreatitis: [1.0, 0.0]
      pancreatitis_other: [1.0, 0.0]
  ruq_pain:
    label: Right upper quadrant pain
    kind: bedside
    states: [absent, present]
    parents: [cause]
    origin: estimated from trowbridge-2003 (cholecystitis); estimated from colic-2016 (biliary_colic); assumed (choledocholithiasis,
      hepatitis, gallstone_pancreatitis, pancreatitis_other, other, renal_colic, small_bowel_obstruction, nonspecific, otherwise);
      estimated from mohan-2021 (cholangitis)
    origins: {cholecystitis: estimated from trowbridge-2003, biliary_colic: estimated from colic-2016, choledocholithiasis: assumed,
      cholangitis: estimated from mohan-2021, hepatitis: assumed, gallstone_pancreatitis: assumed, pancreatitis_other: assumed,
      other: assumed, renal_colic|small_bowel_obstruction|nonspecific: assumed, default: assumed}
    table:
      nonspecific: [0.92, 0.08]
      other: [0.86, 0.14]
      gastroenteritis: [0.96, 0.04]
      appendicitis: [0.96, 0.04]
      small_bowel_obstruction: [0.92, 0.08]
      renal_colic: [0.92, 0.08]
      diverticulitis: [0.96, 0.04]
      hepatitis: [0.45, 0.55]
      biliary_colic: [0.2, 0.8]
      cholecystitis: [0.12, 0.88]
      choledocholithiasis: [0.3, 0.7]
      cholangitis: [0.32, 0.68]
      gallstone_pancreatitis: [0.55, 0.45]
      pancreatitis_other: [0.8, 0.2]
  epigastric_pain:
    label: Epigastric pain
    kind: bedside
    states: [absent, present]
    parents: [cause]
    origin: assumed (gallstone_pancreatitis, pancreatitis_other, cholecystitis, cholangitis, hepatitis, other, nonspecific,
      gastroenteritis, small_bowel_obstruction, appendicitis, otherwise); estimated from colic-2016 (biliary_colic, choledocholithiasis)
    origins: {gallstone_pancreatitis|pancreatitis_other: assumed, biliary_colic|choledocholithiasis: estimated from colic-2016,
      cholecystitis|cholangitis|hepatitis: assumed, other|nonspecific|gastroenteritis|small_bowel_obstruction: assumed,
      appendicitis: assumed, default: assumed}
    table:
      nonspecific: [0.75, 0.25]
      other: [0.75, 0.25]
      gastroenteritis: [0.75, 0.25]
      appendicitis: [0.88, 0.12]
      small_bowel_obstruction: [0.75, 0.25]
      renal_colic: [0.97, 0.03]
      diverticulitis: [0.97, 0.03]
      hepatitis: [0.65, 0.35]
      biliary_colic: [0.55, 0.45]
      cholecystitis: [0.65, 0.35]
      choledocholithiasis: [0.55, 0.45]
      cholangitis: [0.65, 0.35]
      gallstone_pancreatitis: [0.12, 0.88]
      pancreatitis_other: [0.12, 0.88]
  rlq_pain:
    label: Right lower quadrant pain
    kind: bedside
    states: [absent, present]
    parents: [cause]
    origin: assumed
    origins: {appendicitis: assumed, renal_colic: assumed, other|nonspecific|gastroenteritis|small_bowel_obstruction|diverticulitis: assumed,
      default: assumed}
    table:
      nonspecific: [0.85, 0.15]
      other: [0.85, 0.15]
      gastroenteritis: [0.85, 0.15]
      appendicitis: [0.1, 0.9]
      small_bowel_obstruction: [0.85, 0.15]
      renal_colic: [0.75, 0.25]
      diverticulitis: [0.85, 0.15]
      hepatitis: [0.96, 0.04]
      biliary_colic: [0.96, 0.04]
      cholecystitis: [0.96, 0.04]
      choledocholithiasis: [0.96, 0.04]
      cholangitis: [0.96, 0.04]
      gallstone_pancreatitis: [0.96, 0.04]
      pancreatitis_other: [0.96, 0.04]
  llq_pain:
    label: Left lower quadrant pain
    kind: bedside
    states: [absent, present]
    parents: [cause]
    origin: assumed
    origins: {diverticulitis: assumed, renal_colic: assumed, other|nonspecific|gastroenteritis|small_bowel_obstruction: assumed,
      default: assumed}
    table:
      nonspecific: [0.87, 0.13]
      other: [0.87, 0.13]
      gastroenteritis: [0.87, 0.13]
      appendicitis: [0.97, 0.03]
      small_bowel_obstruction: [0.87, 0.13]
      renal_colic: [0.75, 0.25]
      diverticulitis: [0.15, 0.85]
      hepatitis: [0.97, 0.03]
      biliary_colic: [0.97, 0.03]
      cholecystitis: [0.97, 0.03]
      choledocholithiasis: [0.97, 0.03]
      cholangitis: [0.97, 0.03]
      gallstone_pancreatitis: [0.97, 0.03]
      pancreatitis_other: [0.97, 0.03]
  flank_pain:
    label: Flank pain
    kind: bedside
    states: [absent, present]
    parents: [cause]
    origin: assumed
    origins: {renal_colic: assumed, other: assumed, default: assumed}
    table:
      nonspecific: [0.95, 0.05]
      other: [0.9, 0.1]
      gastroenteritis: [0.95, 0.05]
      appendicitis: [0.95, 0.05]
      small_bowel_obstruction: [0.95, 0.05]
      renal_colic: [0.12, 0.88]
      diverticulitis: [0.95, 0.05]
      hepatitis: [0.95, 0.05]
      biliary_colic: [0.95, 0.05]
      cholecystitis: [0.95, 0.05]
      choledocholithiasis: [0.95, 0.05]
      cholangitis: [0.95, 0.05]
      gallstone_pancreatitis: [0.95, 0.05]
      pancreatitis_other: [0.95, 0.05]
  symptom_hours:
    label: Duration of symptoms
    kind: bedside
    states: [6_or_under, 6_to_72, over_72]
    measure:
      unit: h
      plausible: [0.0, 100000.0]
      edges: [6, 72]
      edge_belongs: below
    parents: [cause]
    origin: assumed
    origins: {biliary_colic: assumed, renal_colic: assumed, cholecystitis: assumed, hepatitis: assumed, appendicitis: assumed,
      gallstone_pancreatitis|pancreatitis_other|gastroenteritis|small_bowel_obstruction: assumed, cholangitis|diverticulitis: assumed,
      default: assumed}
    table:
      nonspecific: [0.27, 0.43, 0.3]
      other: [0.27, 0.43, 0.3]
      gastroenteritis: [0.2, 0.62, 0.18]
      appendicitis: [0.1, 0.75, 0.15]
      small_bowel_obstruction: [0.2, 0.62, 0.18]
      renal_colic: [0.55, 0.37, 0.08]
      diverticulitis: [0.1, 0.58, 0.32]
      hepatitis: [0.02, 0.2, 0.78]
      biliary_colic: [0.62, 0.22, 0.16]
      cholecystitis: [0.08, 0.62, 0.3]
      choledocholithiasis: [0.27, 0.43, 0.3]
      cholangitis: [0.1, 0.58, 0.32]
      gallstone_pancreatitis: [0.2, 0.62, 0.18]
      pancreatitis_other: [0.2, 0.62, 0.18]
  anorexia:
    label: Anorexia
    kind: bedside
    states: [absent, present]
    parents: [cause]
    origin: wagner-1996 (appendicitis); assumed (hepatitis, renal_colic, biliary_colic, otherwise); estimated from trowbridge-2003
      (cholecystitis); other-pain-2024 (nonspecific, other)
    origins: {appendicitis: wagner-1996, hepatitis: assumed, cholecystitis: estimated from trowbridge-2003, nonspecific|other: other-pain-2024,
      renal_colic|biliary_colic: assumed, default: assumed}
    table:
      nonspecific: [0.67, 0.33]
      other: [0.67, 0.33]
      gastroenteritis: [0.45, 0.55]
      appendicitis: [0.32, 0.68]
      small_bowel_obstruction: [0.45, 0.55]
      renal_colic: [0.75, 0.25]
      diverticulitis: [0.45, 0.55]
      hepatitis: [0.2, 0.8]
      biliary_colic: [0.75, 0.25]
      cholecystitis: [0.4, 0.6]
      choledocholithiasis: [0.45, 0.55]
      cholangitis: [0.45, 0.55]
      gallstone_pancreatitis: [0.45, 0.55]
      pancreatitis_other: [0.45, 0.55]
  vomiting:
    label: Vomiting
    kind: bedside
    states: [absent, present]
    parents: [cause]
    origin: markogiannakis-2007 (small_bowel_obstruction); rockx-2002 (gastroenteritis); assumed (gallstone_pancreatitis,
      pancreatitis_other, nonspecific, diverticulitis, other, otherwise); estimated from wagner-1996 (appendicitis); estimated
      from parker-1997 (cholecystitis); mohan-2021 (cholangitis)
    origins: {small_bowel_obstruction: markogiannakis-2007, gastroenteritis: rockx-2002, gallstone_pancreatitis|pancreatitis_other: assumed,
      appendicitis: estimated from wagner-1996, cholecystitis: estimated from parker-1997, cholangitis: mohan-2021, nonspecific|diverticulitis: assumed,
      other: assumed, default: assumed}
    table:
      nonspecific: [0.78, 0.22]
      other: [0.64, 0.36]
      gastroenteritis: [0.26, 0.74]
      appendicitis: [0.47, 0.53]
      small_bowel_obstruction: [0.214, 0.786]
      renal_colic: [0.55, 0.45]
      diverticulitis: [0.78, 0.22]
      hepatitis: [0.55, 0.45]
      biliary_colic: [0.55, 0.45]
      cholecystitis: [0.48, 0.52]
      choledocholithiasis: [0.55, 0.45]
      cholangitis: [0.53, 0.47]
      gallstone_pancreatitis: [0.28, 0.72]
      pancreatitis_other: [0.28, 0.72]
  diarrhea:
    label: Diarrhea
    kind: bedside
    states: [absent, present]
    parents: [cause]
    origin: rockx-2002 (gastroenteritis); assumed (diverticulitis, appendicitis, other, hepatitis, otherwise)
    origins: {gastroenteritis: rockx-2002, diverticulitis: assumed, appendicitis|other|hepatitis: assumed, default: assumed}
    table:
      nonspecific: [0.93, 0.07]
      other: [0.86, 0.14]
      gastroenteritis: [0.13, 0.87]
      appendicitis: [0.86, 0.14]
      small_bowel_obstruction: [0.93, 0.07]
      renal_colic: [0.93, 0.07]
      diverticulitis: [0.75, 0.25]
      hepatitis: [0.86, 0.14]
      biliary_colic: [0.93, 0.07]
      cholecystitis: [0.93, 0.07]
      choledocholithiasis: [0.93, 0.07]
      cholangitis: [0.93, 0.07]
      gallstone_pancreatitis: [0.93, 0.07]
      pancreatitis_other: [0.93, 0.07]
  obstipation:
    label: Obstipation
    kind: bedside
    states: [absent, present]
    parents: [cause]
    origin: markogiannakis-2007 (small_bowel_obstruction); assumed (diverticulitis, gastroenteritis, otherwise)
    origins: {small_bowel_obstruction: markogiannakis-2007, diverticulitis: assumed, gastroenteritis: assumed, default: assumed}
    table:
      nonspecific: [0.96, 0.04]
      other: [0.96, 0.04]
      gastroenteritis: [0.99, 0.01]
      appendicitis: [0.96, 0.04]
      small_bowel_obstruction: [0.2, 0.8]
      renal_colic: [0.96, 0.04]
      diverticulitis: [0.88, 0.12]
      hepatitis: [0.96, 0.04]
      biliary_colic: [0.96, 0.04]
      cholecystitis: [0.96, 0.04]
      choledocholithiasis: [0.96, 0.04]
      cholangitis: [0.96, 0.04]
      gallstone_pancreatitis: [0.96, 0.04]
      pancreatitis_other: [0.96, 0.04]
  similar_prior_symptoms:
    label: Similar prior symptoms
    kind: bedside
    states: [absent, present]
    parents: [cause]
    origin: assumed (biliary_colic, cholecystitis, choledocholithiasis, gallstone_pancreatitis, cholangitis, pancreatitis_other,
      renal_colic, gastroenteritis, hepatitis, otherwise); wagner-1996 (appendicitis)
    origins: {biliary_colic: assumed, cholecystitis|choledocholithiasis: assumed, gallstone_pancreatitis|cholangitis|pancreatitis_other|renal_colic: assumed,
      appendicitis: wagner-1996, gastroenteritis|hepatitis: assumed, default: assumed}
    table:
      nonspecific: [0.7, 0.3]
      other: [0.7, 0.3]
      gastroenteritis: [0.88, 0.12]
      appendicitis: [0.81, 0.19]
      small_bowel_obstruction: [0.7, 0.3]
      renal_colic: [0.58, 0.42]
      diverticulitis: [0.7, 0.3]
      hepatitis: [0.88, 0.12]
      biliary_colic: [0.28, 0.72]
      cholecystitis: [0.48, 0.52]
      choledocholithiasis: [0.48, 0.52]
      cholangitis: [0.58, 0.42]
      gallstone_pancreatitis: [0.58, 0.42]
      pancreatitis_other: [0.58, 0.42]
  murphy_sign:
    label: Bedside Murphy sign
    kind: bedside
    states: [absent, present]
    parents: [cholecystitis, cause]
    origin: trowbridge-2003 (cholecystitis); estimated from trowbridge-2003 (biliary_colic, choledocholithiasis, cholangitis,
      gallstone_pancreatitis, hepatitis); assumed (pancreatitis_other, other, otherwise)
    origins: {cholecystitis: trowbridge-2003, biliary_colic|choledocholithiasis|cholangitis|gallstone_pancreatitis|hepatitis: estimated
        from trowbridge-2003, pancreatitis_other|other: assumed, default: assumed}
    table:
      absent, nonspecific: [0.985, 0.015]
      absent, other: [0.96, 0.04]
      absent, gastroenteritis: [0.985, 0.015]
      absent, appendicitis: [0.985, 0.015]
      absent, small_bowel_obstruction: [0.985, 0.015]
      absent, renal_colic: [0.985, 0.015]
      absent, diverticulitis: [0.985, 0.015]
      absent, hepatitis: [0.85, 0.15]
      absent, biliary_colic: [0.85, 0.15]
      absent, cholecystitis: [0.35, 0.65]
      absent, choledocholithiasis: [0.85, 0.15]
      absent, cholangitis: [0.85, 0.15]
      absent, gallstone_pancreatitis: [0.85, 0.15]
      absent, pancreatitis_other: [0.96, 0.04]
      present, nonspecific: [0.35, 0.65]
      present, other: [0.35, 0.65]
      present, gastroenteritis: [0.35, 0.65]
      present, appendicitis: [0.35, 0.65]
      present, small_bowel_obstruction: [0.35, 0.65]
      present, renal_colic: [0.35, 0.65]
      present, diverticulitis: [0.35, 0.65]
      present, hepatitis: [0.35, 0.65]
      present, biliary_colic: [0.35, 0.65]
      present, cholecystitis: [0.35, 0.65]
      present, choledocholithiasis: [0.35, 0.65]
      present, cholangitis: [0.35, 0.65]
      present, gallstone_pancreatitis: [0.35, 0.65]
      present, pancreatitis_other: [0.35, 0.65]
  abnormal_bowel_sounds:
    label: Abnormal bowel sounds
    kind: bedside
    states: [absent, present]
    parents: [cause]
    origin: assumed
    origins: {small_bowel_obstruction: assumed, gastroenteritis|gallstone_pancreatitis|pancreatitis_other: assumed, other|appendicitis|diverticulitis|cholecystitis: assumed,
      default: assumed}
    table:
      nonspecific: [0.91, 0.09]
      other: [0.8, 0.2]
      gastroenteritis: [0.64, 0.36]
      appendicitis: [0.8, 0.2]
      small_bowel_obstruction: [0.28, 0.72]
      renal_colic: [0.91, 0.09]
      diverticulitis: [0.8, 0.2]
      hepatitis: [0.91, 0.09]
      biliary_colic: [0.91, 0.09]
      cholecystitis: [0.8, 0.2]
      choledocholithiasis: [0.91, 0.09]
      cholangitis: [0.91, 0.09]
      gallstone_pancreatitis: [0.64, 0.36]
      pancreatitis_other: [0.64, 0.36]
  rectal_tenderness:
    label: Rectal tenderness
    kind: bedside
    states: [absent, present]
    parents: [cause]
    origin: assumed
    origins: {appendicitis|diverticulitis: assumed, other: assumed, default: assumed}
    table:
      nonspecific: [0.93, 0.07]
      other: [0.88, 0.12]
      gastroenteritis: [0.93, 0.07]
      appendicitis: [0.75, 0.25]
      small_bowel_obstruction: [0.93, 0.07]
      renal_colic: [0.93, 0.07]
      diverticulitis: [0.75, 0.25]
      hepatitis: [0.93, 0.07]
      biliary_colic: [0.93, 0.07]
      cholecystitis: [0.93, 0.07]
      choledocholithiasis: [0.93, 0.07]
      cholangitis: [0.93, 0.07]
      gallstone_pancreatitis: [0.93, 0.07]
      pancreatitis_other: [0.93, 0.07]
  peritonism:
    label: Peritoneal irritation
    kind: intermediate
    states: [none, local, general]
    parents: [cause]
    origin: fitted to wagner-1996 (appendicitis); assumed (cholecystitis, diverticulitis, gallstone_pancreatitis, pancreatitis_other,
      other, cholangitis, otherwise); fitted to markogiannakis-2007 (small_bowel_obstruction)
    origins: {appendicitis: fitted to wagner-1996, cholecystitis: assumed, diverticulitis: assumed, gallstone_pancreatitis|pancreatitis_other: assumed,
      small_bowel_obstruction: fitted to markogiannakis-2007, other: assumed, cholangitis: assumed, default: assumed}
    table:
      nonspecific: [0.95, 0.049, 0.001]
      other: [0.7, 0.21, 0.09]
      gastroenteritis: [0.95, 0.049, 0.001]
      appendicitis: [0.101, 0.6095, 0.2895]
      small_bowel_obstruction: [0.7428, 0.2298, 0.0274]
      renal_colic: [0.95, 0.049, 0.001]
      diverticulitis: [0.5, 0.44, 0.06]
      hepatitis: [0.95, 0.049, 0.001]
      biliary_colic: [0.95, 0.049, 0.001]
      cholecystitis: [0.52, 0.44, 0.04]
      choledocholithiasis: [0.95, 0.049, 0.001]
      cholangitis: [0.82, 0.165, 0.015]
      gallstone_pancreatitis: [0.64, 0.29, 0.07]
      pancreatitis_other: [0.64, 0.29, 0.07]
  guarding:
    label: Guarding
    kind: bedside
    states: [absent, present]
    parents: [peritonism]
    origin: assumed
    origins: {none: assumed, local: assumed, general: assumed}
    table:
      none: [0.93, 0.07]
      local: [0.28, 0.72]
      general: [0.08, 0.92]
  rebound_tenderness:
    label: Rebound tenderness
    kind: bedside
    states: [absent, present]
    parents: [peritonism]
    origin: assumed
    origins: {none: assumed, local: assumed, general: assumed}
    table:
      none: [0.97, 0.03]
      local: [0.45, 0.55]
      general: [0.15, 0.85]
  rigidity:
    label: Rigidity
    kind: bedside
    states: [absent, present]
    parents: [peritonism]
    origin: assumed
    origins: {none: assumed, local: assumed, general: assumed}
    table:
      none: [0.997, 0.003]
      local: [0.93, 0.07]
      general: [0.2, 0.8]
  inflammation:
    label: Systemic inflammation
    kind: intermediate
    states: [none, mild, leukocytic, febrile, organ_dysfunction]
    parents: [cholangitis, cholecystitis, cause]
    origin: fitted to mohan-2021 (cholangitis); fitted to gruber-1996 (cholecystitis); assumed (nonspecific, other, gastroenteritis,
      appendicitis, renal_colic, diverticulitis, hepatitis, biliary_colic, choledocholithiasis, gallstone_pancreatitis,
      pancreatitis_other); fitted to markogiannakis-2007 (small_bowel_obstruction)
    origins: {cholangitis: fitted to mohan-2021, cholecystitis: fitted to gruber-1996, nonspecific: assumed, other: assumed,
      gastroenteritis: assumed, appendicitis: assumed, small_bowel_obstruction: fitted to markogiannakis-2007, renal_colic: assumed,
      diverticulitis: assumed, hepatitis: assumed, biliary_colic: assumed, choledocholithiasis: assumed, gallstone_pancreatitis|pancreatitis_other: assumed}
    table:
      absent, absent, nonspecific: [0.83, 0.155, 0.009, 0.005, 0.001]
      absent, absent, other: [0.4, 0.27, 0.15, 0.1, 0.08]
      absent, absent, gastroenteritis: [0.45, 0.35, 0.07, 0.12, 0.01]
      absent, absent, appendicitis: [0.07, 0.35, 0.36, 0.21, 0.01]
      absent, absent, small_bowel_obstruction: [0.5724, 0.2616, 0.1068, 0.0212, 0.038]
      absent, absent, renal_colic: [0.58, 0.35, 0.055, 0.012, 0.003]
      absent, absent, diverticulitis: [0.15, 0.45, 0.22, 0.17, 0.01]
      absent, absent, hepatitis: [0.62, 0.17, 0.03, 0.15, 0.03]
      absent, absent, biliary_colic: [0.9, 0.093, 0.005, 0.0015, 0.0005]
      absent, absent, cholecystitis: [0.1209, 0.3162, 0.2962, 0.2284, 0.0383]
      absent, absent, choledocholithiasis: [0.8, 0.175, 0.02, 0.004, 0.001]
      absent, absent, cholangitis: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      absent, absent, gallstone_pancreatitis: [0.2, 0.33, 0.33, 0.07, 0.07]
      absent, absent, pancreatitis_other: [0.2, 0.33, 0.33, 0.07, 0.07]
      absent, present, nonspecific: [0.1209, 0.3162, 0.2962, 0.2284, 0.0383]
      absent, present, other: [0.1209, 0.3162, 0.2962, 0.2284, 0.0383]
      absent, present, gastroenteritis: [0.1209, 0.3162, 0.2962, 0.2284, 0.0383]
      absent, present, appendicitis: [0.1209, 0.3162, 0.2962, 0.2284, 0.0383]
      absent, present, small_bowel_obstruction: [0.1209, 0.3162, 0.2962, 0.2284, 0.0383]
      absent, present, renal_colic: [0.1209, 0.3162, 0.2962, 0.2284, 0.0383]
      absent, present, diverticulitis: [0.1209, 0.3162, 0.2962, 0.2284, 0.0383]
      absent, present, hepatitis: [0.1209, 0.3162, 0.2962, 0.2284, 0.0383]
      absent, present, biliary_colic: [0.1209, 0.3162, 0.2962, 0.2284, 0.0383]
      absent, present, cholecystitis: [0.1209, 0.3162, 0.2962, 0.2284, 0.0383]
      absent, present, choledocholithiasis: [0.1209, 0.3162, 0.2962, 0.2284, 0.0383]
      absent, present, cholangitis: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      absent, present, gallstone_pancreatitis: [0.1209, 0.3162, 0.2962, 0.2284, 0.0383]
      absent, present, pancreatitis_other: [0.1209, 0.3162, 0.2962, 0.2284, 0.0383]
      present, absent, nonspecific: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, absent, other: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, absent, gastroenteritis: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, absent, appendicitis: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, absent, small_bowel_obstruction: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, absent, renal_colic: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, absent, diverticulitis: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, absent, hepatitis: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, absent, biliary_colic: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, absent, cholecystitis: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, absent, choledocholithiasis: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, absent, cholangitis: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, absent, gallstone_pancreatitis: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, absent, pancreatitis_other: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, present, nonspecific: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, present, other: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, present, gastroenteritis: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, present, appendicitis: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, present, small_bowel_obstruction: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, present, renal_colic: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, present, diverticulitis: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, present, hepatitis: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, present, biliary_colic: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, present, cholecystitis: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, present, choledocholithiasis: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, present, cholangitis: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, present, gallstone_pancreatitis: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
      present, present, pancreatitis_other: [0.0426, 0.1785, 0.1361, 0.5322, 0.1106]
  temperature:
    label: Temperature
    kind: bedside
    states: [normal, low_fever, high_fever]
    measure:
      unit: °C
      plausible: [20.0, 46.0]
      edges: [38.0, 39.0]
      edge_belongs: above
    parents: [inflammation]
    origin: assumed
    origins: {none: assumed, mild: assumed, leukocytic: assumed, febrile: assumed, organ_dysfunction: assumed}
    table:
      none: [0.98, 0.018, 0.002]
      mild: [0.85, 0.14, 0.01]
      leukocytic: [0.82, 0.16, 0.02]
      febrile: [0.08, 0.52, 0.4]
      organ_dysfunction: [0.45, 0.25, 0.3]
  wbc:
    label: White count
    kind: lab
    states: ['0_5', '6_10', '11_15', over_15]
    measure:
      unit: ×10³/µL
      plausible: [0.0, 1000.0]
      edges: [5.0, 10.0, 15.0]
      edge_belongs: below
    parents: [inflammation]
    origin: assumed
    origins: {none: assumed, mild: assumed, leukocytic: assumed, febrile: assumed, organ_dysfunction: assumed}
    table:
      none: [0.11, 0.74, 0.14, 0.01]
      mild: [0.04, 0.33, 0.53, 0.1]
      leukocytic: [0.01, 0.06, 0.38, 0.55]
      febrile: [0.06, 0.17, 0.37, 0.4]
      organ_dysfunction: [0.18, 0.14, 0.23, 0.45]
  crp:
    label: CRP
    kind: lab
    states: [normal, raised, over_100]
    measure:
      unit: mg/L
      plausible: [0.0, 1500.0]
      edges: [10, 100]
      edge_belongs: below
    parents: [inflammation]
    origin: assumed
    origins: {none: assumed, mild: assumed, leukocytic: assumed, febrile: assumed, organ_dysfunction: assumed}
    table:
      none: [0.75, 0.235, 0.015]
      mild: [0.25, 0.62, 0.13]
      leukocytic: [0.08, 0.42, 0.5]
      febrile: [0.03, 0.37, 0.6]
      organ_dysfunction: [0.02, 0.18, 0.8]
  chills:
    label: Shaking chills
    kind: bedside
    states: [absent, present]
    parents: [inflammation]
    origin: assumed
    origins: {none: assumed, mild|leukocytic: assumed, febrile: assumed, organ_dysfunction: assumed}
    table:
      none: [0.98, 0.02]
      mild: [0.93, 0.07]
      leukocytic: [0.93, 0.07]
      febrile: [0.5, 0.5]
      organ_dysfunction: [0.6, 0.4]
  heart_rate:
    label: Pulse
    kind: bedside
    states: [100_or_under, 101_to_120, over_120]
    measure:
      unit: /min
      plausible: [0.0, 350.0]
      edges: [100, 120]
      edge_belongs: below
    parents: [inflammation]
    origin: assumed
    origins: {none: assumed, mild: assumed, leukocytic: assumed, febrile: assumed, organ_dysfunction: assumed}
    table:
      none: [0.9, 0.09, 0.01]
      mild: [0.8, 0.17, 0.03]
      leukocytic: [0.62, 0.3, 0.08]
      febrile: [0.48, 0.38, 0.14]
      organ_dysfunction: [0.2, 0.35, 0.45]
  systolic_bp:
    label: Systolic pressure
    kind: bedside
    states: [90_or_under, over_90]
    measure:
      unit: mmHg
      plausible: [0.0, 350.0]
      edges: [90]
      edge_belongs: below
    parents: [inflammation]
    origin: assumed
    origins: {none: assumed, mild|leukocytic: assumed, febrile: assumed, organ_dysfunction: assumed}
    table:
      none: [0.004, 0.996]
      mild: [0.01, 0.99]
      leukocytic: [0.01, 0.99]
      febrile: [0.03, 0.97]
      organ_dysfunction: [0.55, 0.45]
  altered_mental_status:
    label: Altered mental status
    kind: bedside
    states: [absent, present]
    parents: [inflammation]
    origin: assumed
    origins: {none: assumed, mild|leukocytic: assumed, febrile: assumed, organ_dysfunction: assumed}
    table:
      none: [0.997, 0.003]
      mild: [0.992, 0.008]
      leukocytic: [0.992, 0.008]
      febrile: [0.96, 0.04]
      organ_dysfunction: [0.65, 0.35]
  lactate:
    label: Lactate
    kind: lab
    states: [normal, raised, over_4]
    measure:
      unit: mmol/L
      plausible: [0.0, 50.0]
      edges: [2, 4]
      edge_belongs: below
    parents: [inflammation]
    origin: assumed
    origins: {none: assumed, mild: assumed, leukocytic|febrile: assumed, organ_dysfunction: assumed}
    table:
      none: [0.92, 0.075, 0.005]
      mild: [0.85, 0.14, 0.01]
      leukocytic: [0.68, 0.28, 0.04]
      febrile: [0.68, 0.28, 0.04]
      organ_dysfunction: [0.12, 0.4, 0.48]
  liver_pattern:
    label: Liver test pattern
    kind: intermediate
    states: [normal, mild, acute_obstruction, cholestatic, hepatocellular]
    parents: [cholangitis, choledocholithiasis, cause]
    origin: assumed (cholangitis, hepatitis, biliary_colic, other, otherwise); fitted to zgheib-2019 (cholecystitis with
      choledocholithiasis, cholecystitis); fitted to duct-stone-enzymes (choledocholithiasis); fitted to tenner-1994 (gallstone_pancreatitis,
      pancreatitis_other)
    origins: {cholangitis: assumed, cholecystitis choledocholithiasis: fitted to zgheib-2019, choledocholithiasis: fitted
        to duct-stone-enzymes, hepatitis: assumed, gallstone_pancreatitis: fitted to tenner-1994, cholecystitis: fitted
        to zgheib-2019, biliary_colic: assumed, pancreatitis_other: fitted to tenner-1994, other: assumed, default: assumed}
    table:
      absent, absent, nonspecific: [0.92, 0.077, 0.0015, 0.001, 0.0005]
      absent, absent, other: [0.72, 0.21, 0.027, 0.035, 0.008]
      absent, absent, gastroenteritis: [0.92, 0.077, 0.0015, 0.001, 0.0005]
      absent, absent, appendicitis: [0.92, 0.077, 0.0015, 0.001, 0.0005]
      absent, absent, small_bowel_obstruction: [0.92, 0.077, 0.0015, 0.001, 0.0005]
      absent, absent, renal_colic: [0.92, 0.077, 0.0015, 0.001, 0.0005]
      absent, absent, diverticulitis: [0.92, 0.077, 0.0015, 0.001, 0.0005]
      absent, absent, hepatitis: [0.005, 0.04, 0.05, 0.055, 0.85]
      absent, absent, biliary_colic: [0.78, 0.165, 0.05, 0.003, 0.002]
      absent, absent, cholecystitis: [0.7104, 0.225, 0.0399, 0.021, 0.0037]
      absent, absent, choledocholithiasis: [0.0551, 0.0989, 0.475, 0.2678, 0.1032]
      absent, absent, cholangitis: [0.02, 0.09, 0.3, 0.55, 0.04]
      absent, absent, gallstone_pancreatitis: [0.1555, 0.2783, 0.4936, 0.0504, 0.0222]
      absent, absent, pancreatitis_other: [0.629, 0.3378, 0.0146, 0.017, 0.0016]
      absent, present, nonspecific: [0.0551, 0.0989, 0.475, 0.2678, 0.1032]
      absent, present, other: [0.0551, 0.0989, 0.475, 0.2678, 0.1032]
      absent, present, gastroenteritis: [0.0551, 0.0989, 0.475, 0.2678, 0.1032]
      absent, present, appendicitis: [0.0551, 0.0989, 0.475, 0.2678, 0.1032]
      absent, present, small_bowel_obstruction: [0.0551, 0.0989, 0.475, 0.2678, 0.1032]
      absent, present, renal_colic: [0.0551, 0.0989, 0.475, 0.2678, 0.1032]
      absent, present, diverticulitis: [0.0551, 0.0989, 0.475, 0.2678, 0.1032]
      absent, present, hepatitis: [0.0551, 0.0989, 0.475, 0.2678, 0.1032]
      absent, present, biliary_colic: [0.0551, 0.0989, 0.475, 0.2678, 0.1032]
      absent, present, cholecystitis: [0.275, 0.2973, 0.2574, 0.1552, 0.0151]
      absent, present, choledocholithiasis: [0.0551, 0.0989, 0.475, 0.2678, 0.1032]
      absent, present, cholangitis: [0.02, 0.09, 0.3, 0.55, 0.04]
      absent, present, gallstone_pancreatitis: [0.0551, 0.0989, 0.475, 0.2678, 0.1032]
      absent, present, pancreatitis_other: [0.0551, 0.0989, 0.475, 0.2678, 0.1032]
      present, absent, nonspecific: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, absent, other: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, absent, gastroenteritis: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, absent, appendicitis: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, absent, small_bowel_obstruction: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, absent, renal_colic: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, absent, diverticulitis: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, absent, hepatitis: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, absent, biliary_colic: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, absent, cholecystitis: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, absent, choledocholithiasis: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, absent, cholangitis: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, absent, gallstone_pancreatitis: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, absent, pancreatitis_other: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, present, nonspecific: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, present, other: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, present, gastroenteritis: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, present, appendicitis: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, present, small_bowel_obstruction: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, present, renal_colic: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, present, diverticulitis: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, present, hepatitis: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, present, biliary_colic: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, present, cholecystitis: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, present, choledocholithiasis: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, present, cholangitis: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, present, gallstone_pancreatitis: [0.02, 0.09, 0.3, 0.55, 0.04]
      present, present, pancreatitis_other: [0.02, 0.09, 0.3, 0.55, 0.04]
  bilirubin:
    label: Bilirubin
    kind: lab
    states: [normal, over_1_2, over_2, over_4]
    measure:
      unit: mg/dL
      plausible: [0.0, 100.0]
      edges: [1.2, 2, 4]
      edge_belongs: below
    parents: [liver_pattern]
    origin: assumed (normal, mild, acute_obstruction, cholestatic); estimated from ahn-2015 (hepatocellular)
    origins: {normal: assumed, mild: assumed, acute_obstruction: assumed, cholestatic: assumed, hepatocellular: estimated
        from ahn-2015}
    table:
      normal: [0.93, 0.062, 0.007, 0.001]
      mild: [0.58, 0.3, 0.1, 0.02]
      acute_obstruction: [0.2, 0.3, 0.38, 0.12]
      cholestatic: [0.01, 0.04, 0.22, 0.73]
      hepatocellular: [0.1, 0.11, 0.19, 0.6]
  jaundice:
    label: Jaundice
    kind: bedside
    states: [absent, present]
    parents: [liver_pattern]
    origin: assumed
    origins: {normal: assumed, mild: assumed, acute_obstruction: assumed, cholestatic: assumed, hepatocellular: assumed}
    table:
      normal: [0.998, 0.002]
      mild: [0.97, 0.03]
      acute_obstruction: [0.7, 0.3]
      cholestatic: [0.12, 0.88]
      hepatocellular: [0.32, 0.68]
  alt:
    label: ALT
    kind: lab
    states: [normal, raised, over_150, over_500, over_1000]
    measure:
      unit: U/L
      plausible: [0.0, 100000.0]
      edges: [40, 150, 500, 1000]
      edge_belongs: below
    parents: [liver_pattern]
    origin: assumed (normal, mild, acute_obstruction, cholestatic); estimated from ahn-2015 (hepatocellular)
    origins: {normal: assumed, mild: assumed, acute_obstruction: assumed, cholestatic: assumed, hepatocellular: estimated
        from ahn-2015}
    table:
      normal: [0.92, 0.0775, 0.002, 0.0003, 0.0002]
      mild: [0.3, 0.62, 0.074, 0.005, 0.001]
      acute_obstruction: [0.02, 0.16, 0.5, 0.25, 0.07]
      cholestatic: [0.08, 0.4, 0.42, 0.085, 0.015]
      hepatocellular: [0.005, 0.025, 0.12, 0.25, 0.6]
  ast:
    label: AST
    kind: lab
    states: [normal, raised, over_150, over_500, over_1000]
    measure:
      unit: U/L
      plausible: [0.0, 100000.0]
      edges: [40, 150, 500, 1000]
      edge_belongs: below
    parents: [liver_pattern]
    origin: assumed (normal, mild, acute_obstruction, cholestatic); estimated from ahn-2015 (hepatocellular)
    origins: {normal: assumed, mild: assumed, acute_obstruction: assumed, cholestatic: assumed, hepatocellular: estimated
        from ahn-2015}
    table:
      normal: [0.92, 0.0775, 0.002, 0.0003, 0.0002]
      mild: [0.3, 0.62, 0.074, 0.005, 0.001]
      acute_obstruction: [0.02, 0.16, 0.5, 0.25, 0.07]
      cholestatic: [0.08, 0.4, 0.42, 0.085, 0.015]
      hepatocellular: [0.005, 0.025, 0.12, 0.25, 0.6]
  alp:
    label: ALP
    kind: lab
    states: [normal, raised, over_180, over_360]
    measure:
      unit: U/L
      plausible: [0.0, 20000.0]
      edges: [120, 180, 360]
      edge_belongs: below
      upper_limit: 120.0
    parents: [liver_pattern]
    origin: assumed (normal, mild, acute_obstruction, cholestatic); estimated from ahn-2015 (hepatocellular)
    origins: {normal: assumed, mild: assumed, acute_obstruction: assumed, cholestatic: assumed, hepatocellular: estimated
        from ahn-2015}
    table:
      normal: [0.91, 0.074, 0.014, 0.002]
      mild: [0.55, 0.28, 0.14, 0.03]
      acute_obstruction: [0.24, 0.3, 0.34, 0.12]
      cholestatic: [0.06, 0.13, 0.39, 0.42]
      hepatocellular: [0.27, 0.35, 0.32, 0.06]
  ggt:
    label: GGT
    kind: lab
    states: [normal, raised, over_250]
    measure:
      unit: U/L
      plausible: [0.0, 20000.0]
      edges: [85, 250]
      edge_belongs: below
      upper_limit: 85.0
    parents: [liver_pattern]
    origin: assumed
    origins: {normal: assumed, mild: assumed, acute_obstruction: assumed, cholestatic: assumed, hepatocellular: assumed}
    table:
      normal: [0.89, 0.1, 0.01]
      mild: [0.42, 0.43, 0.15]
      acute_obstruction: [0.07, 0.3, 0.63]
      cholestatic: [0.04, 0.19, 0.77]
      hepatocellular: [0.2, 0.47, 0.33]
  pancreatic_enzymes:
    label: Pancreatic enzyme release
    kind: intermediate
    states: [none, slight, marked]
    parents: [cause]
    origin: assumed (gallstone_pancreatitis, choledocholithiasis, cholangitis, other, small_bowel_obstruction, hepatitis,
      cholecystitis, otherwise); fitted to enzymes-2014 (pancreatitis_other)
    origins: {gallstone_pancreatitis: assumed, pancreatitis_other: fitted to enzymes-2014, choledocholithiasis|cholangitis: assumed,
      other|small_bowel_obstruction|hepatitis|cholecystitis: assumed, default: assumed}
    table:
      nonspecific: [0.97, 0.0295, 0.0005]
      other: [0.87, 0.122, 0.008]
      gastroenteritis: [0.97, 0.0295, 0.0005]
      appendicitis: [0.97, 0.0295, 0.0005]
      small_bowel_obstruction: [0.87, 0.122, 0.008]
      renal_colic: [0.97, 0.0295, 0.0005]
      diverticulitis: [0.97, 0.0295, 0.0005]
      hepatitis: [0.87, 0.122, 0.008]
      biliary_colic: [0.97, 0.0295, 0.0005]
      cholecystitis: [0.87, 0.122, 0.008]
      choledocholithiasis: [0.82, 0.165, 0.015]
      cholangitis: [0.82, 0.165, 0.015]
      gallstone_pancreatitis: [0.02, 0.04, 0.94]
      pancreatitis_other: [0.0349, 0.0915, 0.8736]
  lipase:
    label: Lipase
    kind: lab
    states: [normal, raised, over_180, over_600]
    measure:
      unit: U/L
      plausible: [0.0, 500000.0]
      edges: [60, 180, 600]
      edge_belongs: below
      upper_limit: 60.0
    parents: [pancreatic_enzymes]
    origin: assumed
    origins: {none: assumed, slight: assumed, marked: assumed}
    table:
      none: [0.88, 0.115, 0.0048, 0.0002]
      slight: [0.15, 0.62, 0.22, 0.01]
      marked: [0.005, 0.035, 0.2, 0.76]
  amylase:
    label: Amylase
    kind: lab
    states: [normal, raised, over_330]
    measure:
      unit: U/L
      plausible: [0.0, 200000.0]
      edges: [110, 330]
      edge_belongs: below
      upper_limit: 110.0
    parents: [pancreatic_enzymes]
    origin: assumed
    origins: {none: assumed, slight: assumed, marked: assumed}
    table:
      none: [0.93, 0.068, 0.002]
      slight: [0.4, 0.52, 0.08]
      marked: [0.05, 0.15, 0.8]
  gallbladder_appearance:
    label: Appearance of the gallbladder
    kind: intermediate
    states: [normal, reactive, inflamed]
    parents: [cholecystitis, gallstones, cause]
    origin: fitted to ultrasound-signs and head-to-head-2024 and kiewiet-2012 (cholecystitis); fitted to ahn-2015 (hepatitis);
      estimated from villar-2015 (biliary_colic); assumed (choledocholithiasis, cholangitis, gallstone_pancreatitis, other
      with gallstones, gallstones, pancreatitis_other, other, otherwise)
    origins: {cholecystitis: fitted to ultrasound-signs and head-to-head-2024 and kiewiet-2012, hepatitis: fitted to ahn-2015,
      biliary_colic: estimated from villar-2015, choledocholithiasis|cholangitis|gallstone_pancreatitis: assumed, other gallstones: assumed,
      gallstones|pancreatitis_other: assumed, other: assumed, default: assumed}
    table:
      absent, absent, nonspecific: [0.98, 0.0195, 0.0005]
      absent, absent, other: [0.93, 0.064, 0.006]
      absent, absent, gastroenteritis: [0.98, 0.0195, 0.0005]
      absent, absent, appendicitis: [0.98, 0.0195, 0.0005]
      absent, absent, small_bowel_obstruction: [0.98, 0.0195, 0.0005]
      absent, absent, renal_colic: [0.98, 0.0195, 0.0005]
      absent, absent, diverticulitis: [0.98, 0.0195, 0.0005]
      absent, absent, hepatitis: [0.1037, 0.7272, 0.1691]
      absent, absent, biliary_colic: [0.75, 0.23, 0.02]
      absent, absent, cholecystitis: [0.0401, 0.0868, 0.8731]
      absent, absent, choledocholithiasis: [0.58, 0.38, 0.04]
      absent, absent, cholangitis: [0.58, 0.38, 0.04]
      absent, absent, gallstone_pancreatitis: [0.58, 0.38, 0.04]
      absent, absent, pancreatitis_other: [0.87, 0.125, 0.005]
      absent, present, nonspecific: [0.87, 0.125, 0.005]
      absent, present, other: [0.8, 0.185, 0.015]
      absent, present, gastroenteritis: [0.87, 0.125, 0.005]
      absent, present, appendicitis: [0.87, 0.125, 0.005]
      absent, present, small_bowel_obstruction: [0.87, 0.125, 0.005]
      absent, present, renal_colic: [0.87, 0.125, 0.005]
      absent, present, diverticulitis: [0.87, 0.125, 0.005]
      absent, present, hepatitis: [0.1037, 0.7272, 0.1691]
      absent, present, biliary_colic: [0.75, 0.23, 0.02]
      absent, present, cholecystitis: [0.0401, 0.0868, 0.8731]
      absent, present, choledocholithiasis: [0.58, 0.38, 0.04]
      absent, present, cholangitis: [0.58, 0.38, 0.04]
      absent, present, gallstone_pancreatitis: [0.58, 0.38, 0.04]
      absent, present, pancreatitis_other: [0.87, 0.125, 0.005]
      present, absent, nonspecific: [0.0401, 0.0868, 0.8731]
      present, absent, other: [0.0401, 0.0868, 0.8731]
      present, absent, gastroenteritis: [0.0401, 0.0868, 0.8731]
      present, absent, appendicitis: [0.0401, 0.0868, 0.8731]
      present, absent, small_bowel_obstruction: [0.0401, 0.0868, 0.8731]
      present, absent, renal_colic: [0.0401, 0.0868, 0.8731]
      present, absent, diverticulitis: [0.0401, 0.0868, 0.8731]
      present, absent, hepatitis: [0.0401, 0.0868, 0.8731]
      present, absent, biliary_colic: [0.0401, 0.0868, 0.8731]
      present, absent, cholecystitis: [0.0401, 0.0868, 0.8731]
      present, absent, choledocholithiasis: [0.0401, 0.0868, 0.8731]
      present, absent, cholangitis: [0.0401, 0.0868, 0.8731]
      present, absent, gallstone_pancreatitis: [0.0401, 0.0868, 0.8731]
      present, absent, pancreatitis_other: [0.0401, 0.0868, 0.8731]
      present, present, nonspecific: [0.0401, 0.0868, 0.8731]
      present, present, other: [0.0401, 0.0868, 0.8731]
      present, present, gastroenteritis: [0.0401, 0.0868, 0.8731]
      present, present, appendicitis: [0.0401, 0.0868, 0.8731]
      present, present, small_bowel_obstruction: [0.0401, 0.0868, 0.8731]
      present, present, renal_colic: [0.0401, 0.0868, 0.8731]
      present, present, diverticulitis: [0.0401, 0.0868, 0.8731]
      present, present, hepatitis: [0.0401, 0.0868, 0.8731]
      present, present, biliary_colic: [0.0401, 0.0868, 0.8731]
      present, present, cholecystitis: [0.0401, 0.0868, 0.8731]
      present, present, choledocholithiasis: [0.0401, 0.0868, 0.8731]
      present, present, cholangitis: [0.0401, 0.0868, 0.8731]
      present, present, gallstone_pancreatitis: [0.0401, 0.0868, 0.8731]
      present, present, pancreatitis_other: [0.0401, 0.0868, 0.8731]
  us_thick_wall:
    label: Thick wall on ultrasound
    kind: imaging
    examination: ultrasound
    states: [absent, present]
    parents: [gallbladder_appearance]
    origin: assumed
    origins: {normal: assumed, reactive: assumed, inflamed: assumed}
    table:
      normal: [0.975, 0.025]
      reactive: [0.34, 0.66]
      inflamed: [0.15, 0.85]
  us_pericholecystic_fluid:
    label: Pericholecystic fluid on ultrasound
    kind: imaging
    examination: ultrasound
    states: [absent, present]
    parents: [gallbladder_appearance]
    origin: assumed
    origins: {normal: assumed, reactive: assumed, inflamed: assumed}
    table:
      normal: [0.996, 0.004]
      reactive: [0.86, 0.14]
      inflamed: [0.5, 0.5]
  us_distension:
    label: Distended gallbladder on ultrasound
    kind: imaging
    examination: ultrasound
    states: [absent, present]
    parents: [gallbladder_appearance]
    origin: assumed
    origins: {normal: assumed, reactive: assumed, inflamed: assumed}
    table:
      normal: [0.96, 0.04]
      reactive: [0.75, 0.25]
      inflamed: [0.28, 0.72]
  us_murphy:
    label: Sonographic Murphy sign
    kind: imaging
    examination: ultrasound
    states: [absent, present]
    parents: [gallbladder_appearance]
    origin: assumed (normal, reactive); haddawy-1994 (inflamed)
    origins: {normal: assumed, reactive: assumed, inflamed: haddawy-1994}
    table:
      normal: [0.97, 0.03]
      reactive: [0.88, 0.12]
      inflamed: [0.28, 0.72]
  ct_cholecystitis:
    label: Cholecystitis on CT
    kind: imaging
    examination: ct
    states: [absent, present]
    parents: [gallbladder_appearance]
    origin: assumed
    origins: {normal: assumed, reactive: assumed, inflamed: assumed}
    table:
      normal: [0.997, 0.003]
      reactive: [0.86, 0.14]
      inflamed: [0.07, 0.93]
  ct_pericholecystic_fluid:
    label: Pericholecystic fluid on CT
    kind: imaging
    examination: ct
    states: [absent, present]
    parents: [gallbladder_appearance]
    origin: assumed (normal); yeo-2018 (reactive, inflamed)
    origins: {normal: assumed, reactive: yeo-2018, inflamed: yeo-2018}
    table:
      normal: [0.995, 0.005]
      reactive: [0.788, 0.212]
      inflamed: [0.336, 0.664]
  reported_cholecystitis:
    label: Radiologist reports cholecystitis
    kind: imaging
    states: [absent, present]
    parents: [gallbladder_appearance]
    origin: assumed
    origins: {normal: assumed, reactive: assumed, inflamed: assumed}
    table:
      normal: [0.998, 0.002]
      reactive: [0.92, 0.08]
      inflamed: [0.08, 0.92]
  complicated_cholecystitis:
    label: Gallbladder gangrene, gas, perforation or abscess
    kind: imaging
    states: [absent, present]
    parents: [cholecystitis]
    origin: estimated from bouassida-2019 (cholecystitis); assumed (otherwise)
    origins: {cholecystitis: estimated from bouassida-2019, default: assumed}
    table:
      absent: [0.9995, 0.0005]
      present: [0.85, 0.15]
  hida:
    label: Positive HIDA scan
    kind: imaging
    examination: hida
    states: [absent, present]
    parents: [cholecystitis, cause]
    origin: kiewiet-2012 (cholecystitis, otherwise); assumed (choledocholithiasis, cholangitis, hepatitis)
    origins: {cholecystitis: kiewiet-2012, choledocholithiasis|cholangitis|hepatitis: assumed, default: kiewiet-2012}
    table:
      absent, nonspecific: [0.9, 0.1]
      absent, other: [0.9, 0.1]
      absent, gastroenteritis: [0.9, 0.1]
      absent, appendicitis: [0.9, 0.1]
      absent, small_bowel_obstruction: [0.9, 0.1]
      absent, renal_colic: [0.9, 0.1]
      absent, diverticulitis: [0.9, 0.1]
      absent, hepatitis: [0.7, 0.3]
      absent, biliary_colic: [0.9, 0.1]
      absent, cholecystitis: [0.04, 0.96]
      absent, choledocholithiasis: [0.7, 0.3]
      absent, cholangitis: [0.7, 0.3]
      absent, gallstone_pancreatitis: [0.9, 0.1]
      absent, pancreatitis_other: [0.9, 0.1]
      present, nonspecific: [0.04, 0.96]
      present, other: [0.04, 0.96]
      present, gastroenteritis: [0.04, 0.96]
      present, appendicitis: [0.04, 0.96]
      present, small_bowel_obstruction: [0.04, 0.96]
      present, renal_colic: [0.04, 0.96]
      present, diverticulitis: [0.04, 0.96]
      present, hepatitis: [0.04, 0.96]
      present, biliary_colic: [0.04, 0.96]
      present, cholecystitis: [0.04, 0.96]
      present, choledocholithiasis: [0.04, 0.96]
      present, cholangitis: [0.04, 0.96]
      present, gallstone_pancreatitis: [0.04, 0.96]
      present, pancreatitis_other: [0.04, 0.96]
  us_gallstones:
    label: Stones on ultrasound
    kind: imaging
    examination: ultrasound
    states: [absent, present]
    parents: [gallstones]
    origin: estimated from shea-1994
    origins: {gallstones: estimated from shea-1994, default: estimated from shea-1994}
    table:
      absent: [0.98, 0.02]
      present: [0.08, 0.92]
  ct_gallstones:
    label: Stones on CT
    kind: imaging
    examination: ct
    states: [absent, present]
    parents: [gallstones]
    origin: haddawy-1994
    origins: {gallstones: haddawy-1994, default: haddawy-1994}
    table:
      absent: [0.997, 0.003]
      present: [0.21, 0.79]
  mri_gallstones:
    label: Stones on MRI
    kind: imaging
    examination: mri
    states: [absent, present]
    parents: [gallstones]
    origin: assumed
    origins: {gallstones: assumed, default: assumed}
    table:
      absent: [0.98, 0.02]
      present: [0.08, 0.92]
  duct_caliber:
    label: Caliber of the bile duct
    kind: intermediate
    states: [normal, dilated, wide]
    parents: [choledocholithiasis, gallbladder_absent, cause]
    origin: assumed (cholangitis, gallstone_pancreatitis, gallbladder_absent, cholecystitis, biliary_colic, pancreatitis_other,
      other, otherwise); estimated from duct-ultrasound (choledocholithiasis)
    origins: {cholangitis: assumed, choledocholithiasis: estimated from duct-ultrasound, gallstone_pancreatitis: assumed,
      gallbladder_absent: assumed, cholecystitis|biliary_colic|pancreatitis_other: assumed, other: assumed, default: assumed}
    table:
      absent, absent, nonspecific: [0.985, 0.014, 0.001]
      absent, absent, other: [0.945, 0.03, 0.025]
      absent, absent, gastroenteritis: [0.985, 0.014, 0.001]
      absent, absent, appendicitis: [0.985, 0.014, 0.001]
      absent, absent, small_bowel_obstruction: [0.985, 0.014, 0.001]
      absent, absent, renal_colic: [0.985, 0.014, 0.001]
      absent, absent, diverticulitis: [0.985, 0.014, 0.001]
      absent, absent, hepatitis: [0.985, 0.014, 0.001]
      absent, absent, biliary_colic: [0.93, 0.063, 0.007]
      absent, absent, cholecystitis: [0.93, 0.063, 0.007]
      absent, absent, choledocholithiasis: [0.22, 0.42, 0.36]
      absent, absent, cholangitis: [0.14, 0.34, 0.52]
      absent, absent, gallstone_pancreatitis: [0.76, 0.2, 0.04]
      absent, absent, pancreatitis_other: [0.93, 0.063, 0.007]
      absent, present, nonspecific: [0.82, 0.15, 0.03]
      absent, present, other: [0.82, 0.15, 0.03]
      absent, present, gastroenteritis: [0.82, 0.15, 0.03]
      absent, present, appendicitis: [0.82, 0.15, 0.03]
      absent, present, small_bowel_obstruction: [0.82, 0.15, 0.03]
      absent, present, renal_colic: [0.82, 0.15, 0.03]
      absent, present, diverticulitis: [0.82, 0.15, 0.03]
      absent, present, hepatitis: [0.82, 0.15, 0.03]
      absent, present, biliary_colic: [0.82, 0.15, 0.03]
      absent, present, cholecystitis: [0.82, 0.15, 0.03]
      absent, present, choledocholithiasis: [0.22, 0.42, 0.36]
      absent, present, cholangitis: [0.14, 0.34, 0.52]
      absent, present, gallstone_pancreatitis: [0.76, 0.2, 0.04]
      absent, present, pancreatitis_other: [0.82, 0.15, 0.03]
      present, absent, nonspecific: [0.22, 0.42, 0.36]
      present, absent, other: [0.22, 0.42, 0.36]
      present, absent, gastroenteritis: [0.22, 0.42, 0.36]
      present, absent, appendicitis: [0.22, 0.42, 0.36]
      present, absent, small_bowel_obstruction: [0.22, 0.42, 0.36]
      present, absent, renal_colic: [0.22, 0.42, 0.36]
      present, absent, diverticulitis: [0.22, 0.42, 0.36]
      present, absent, hepatitis: [0.22, 0.42, 0.36]
      present, absent, biliary_colic: [0.22, 0.42, 0.36]
      present, absent, cholecystitis: [0.22, 0.42, 0.36]
      present, absent, choledocholithiasis: [0.22, 0.42, 0.36]
      present, absent, cholangitis: [0.14, 0.34, 0.52]
      present, absent, gallstone_pancreatitis: [0.22, 0.42, 0.36]
      present, absent, pancreatitis_other: [0.22, 0.42, 0.36]
      present, present, nonspecific: [0.22, 0.42, 0.36]
      present, present, other: [0.22, 0.42, 0.36]
      present, present, gastroenteritis: [0.22, 0.42, 0.36]
      present, present, appendicitis: [0.22, 0.42, 0.36]
      present, present, small_bowel_obstruction: [0.22, 0.42, 0.36]
      present, present, renal_colic: [0.22, 0.42, 0.36]
      present, present, diverticulitis: [0.22, 0.42, 0.36]
      present, present, hepatitis: [0.22, 0.42, 0.36]
      present, present, biliary_colic: [0.22, 0.42, 0.36]
      present, present, cholecystitis: [0.22, 0.42, 0.36]
      present, present, choledocholithiasis: [0.22, 0.42, 0.36]
      present, present, cholangitis: [0.14, 0.34, 0.52]
      present, present, gallstone_pancreatitis: [0.22, 0.42, 0.36]
      present, present, pancreatitis_other: [0.22, 0.42, 0.36]
  us_cbd_dilated:
    label: Dilated bile duct on ultrasound
    kind: imaging
    examination: ultrasound
    states: [absent, present]
    parents: [duct_caliber]
    origin: assumed
    origins: {normal: assumed, dilated: assumed, wide: assumed}
    table:
      normal: [0.985, 0.015]
      dilated: [0.18, 0.82]
      wide: [0.03, 0.97]
  us_cbd_diameter:
    label: Bile duct diameter on ultrasound
    kind: imaging
    examination: ultrasound
    states: [6_or_under, over_6, over_10]
    measure:
      unit: mm
      plausible: [0.0, 80.0]
      edges: [6, 10]
      edge_belongs: below
    parents: [duct_caliber]
    origin: assumed
    origins: {normal: assumed, dilated: assumed, wide: assumed}
    table:
      normal: [0.95, 0.048, 0.002]
      dilated: [0.14, 0.78, 0.08]
      wide: [0.02, 0.18, 0.8]
  ct_cbd_dilated:
    label: Dilated bile duct on CT
    kind: imaging
    examination: ct
    states: [absent, present]
    parents: [duct_caliber]
    origin: assumed
    origins: {normal: assumed, dilated: assumed, wide: assumed}
    table:
      normal: [0.988, 0.012]
      dilated: [0.2, 0.8]
      wide: [0.02, 0.98]
  mri_cbd_dilated:
    label: Dilated bile duct on MRI
    kind: imaging
    examination: mri
    states: [absent, present]
    parents: [duct_caliber]
    origin: assumed
    origins: {normal: assumed, dilated: assumed, wide: assumed}
    table:
      normal: [0.988, 0.012]
      dilated: [0.12, 0.88]
      wide: [0.01, 0.99]
  us_cbd_stone:
    label: Bile duct stone on ultrasound
    kind: imaging
    examination: ultrasound
    states: [absent, present]
    parents: [choledocholithiasis]
    origin: duct-ultrasound (choledocholithiasis); estimated from duct-ultrasound (otherwise)
    origins: {choledocholithiasis: duct-ultrasound, default: estimated from duct-ultrasound}
    table:
      absent: [0.998, 0.002]
      present: [0.54, 0.46]
  ct_cbd_stone:
    label: Bile duct stone on CT
    kind: imaging
    examination: ct
    states: [absent, present]
    parents: [choledocholithiasis]
    origin: duct-ct (choledocholithiasis); estimated from duct-ct (otherwise)
    origins: {choledocholithiasis: duct-ct, default: estimated from duct-ct}
    table:
      absent: [0.997, 0.003]
      present: [0.29, 0.71]
  mri_cbd_stone:
    label: Bile duct stone on MRI
    kind: imaging
    examination: mri
    states: [absent, present]
    parents: [choledocholithiasis, cause]
    origin: duct-mrcp (choledocholithiasis); estimated from duct-mrcp (cholangitis, gallstone_pancreatitis, cholecystitis,
      biliary_colic); assumed (otherwise)
    origins: {choledocholithiasis: duct-mrcp, cholangitis|gallstone_pancreatitis|cholecystitis|biliary_colic: estimated
        from duct-mrcp, default: assumed}
    table:
      absent, nonspecific: [0.995, 0.005]
      absent, other: [0.995, 0.005]
      absent, gastroenteritis: [0.995, 0.005]
      absent, appendicitis: [0.995, 0.005]
      absent, small_bowel_obstruction: [0.995, 0.005]
      absent, renal_colic: [0.995, 0.005]
      absent, diverticulitis: [0.995, 0.005]
      absent, hepatitis: [0.995, 0.005]
      absent, biliary_colic: [0.95, 0.05]
      absent, cholecystitis: [0.95, 0.05]
      absent, choledocholithiasis: [0.15, 0.85]
      absent, cholangitis: [0.95, 0.05]
      absent, gallstone_pancreatitis: [0.95, 0.05]
      absent, pancreatitis_other: [0.995, 0.005]
      present, nonspecific: [0.15, 0.85]
      present, other: [0.15, 0.85]
      present, gastroenteritis: [0.15, 0.85]
      present, appendicitis: [0.15, 0.85]
      present, small_bowel_obstruction: [0.15, 0.85]
      present, renal_colic: [0.15, 0.85]
      present, diverticulitis: [0.15, 0.85]
      present, hepatitis: [0.15, 0.85]
      present, biliary_colic: [0.15, 0.85]
      present, cholecystitis: [0.15, 0.85]
      present, choledocholithiasis: [0.15, 0.85]
      present, cholangitis: [0.15, 0.85]
      present, gallstone_pancreatitis: [0.15, 0.85]
      present, pancreatitis_other: [0.15, 0.85]
  ct_pancreatitis:
    label: Pancreatitis on CT
    kind: imaging
    examination: ct
    states: [absent, present]
    parents: [pancreatitis]
    origin: estimated from enzymes-2014 (pancreatitis); assumed (otherwise)
    origins: {pancreatitis: estimated from enzymes-2014, default: assumed}
    table:
      absent: [0.997, 0.003]
      present: [0.25, 0.75]
  ct_appendicitis:
    label: Appendicitis on CT
    kind: imaging
    examination: ct
    states: [absent, present]
    parents: [appendicitis]
    origin: rud-2019 (appendicitis); estimated from rud-2019 (otherwise)
    origins: {appendicitis: rud-2019, default: estimated from rud-2019}
    table:
      absent: [0.995, 0.005]
      present: [0.05, 0.95]
  ct_bowel_obstruction:
    label: Bowel obstruction on CT
    kind: imaging
    examination: ct
    states: [absent, present]
    parents: [small_bowel_obstruction]
    origin: obstruction-ct-2019 (small_bowel_obstruction); estimated from obstruction-ct-2019 (otherwise)
    origins: {small_bowel_obstruction: obstruction-ct-2019, default: estimated from obstruction-ct-2019}
    table:
      absent: [0.994, 0.006]
      present: [0.09, 0.91]
  ct_diverticulitis:
    label: Diverticulitis on CT
    kind: imaging
    examination: ct
    states: [absent, present]
    parents: [diverticulitis]
    origin: assumed
    origins: {diverticulitis: assumed, default: assumed}
    table:
      absent: [0.996, 0.004]
      present: [0.06, 0.94]
  ct_ureteral_stone:
    label: Ureteral stone on CT
    kind: imaging
    examination: ct
    states: [absent, present]
    parents: [renal_colic]
    origin: assumed
    origins: {renal_colic: assumed, default: assumed}
    table:
      absent: [0.997, 0.003]
      present: [0.1, 0.9]
  free_air:
    label: Free air or perforated viscus
    kind: imaging
    states: [absent, present]
    parents: [cause]
    origin: assumed
    origins: {other|diverticulitis: assumed, appendicitis|small_bowel_obstruction: assumed, cholecystitis: assumed, default: assumed}
    table:
      nonspecific: [0.9998, 0.0002]
      other: [0.94, 0.06]
      gastroenteritis: [0.9998, 0.0002]
      appendicitis: [0.985, 0.015]
      small_bowel_obstruction: [0.985, 0.015]
      renal_colic: [0.9998, 0.0002]
      diverticulitis: [0.94, 0.06]
      hepatitis: [0.9998, 0.0002]
      biliary_colic: [0.9998, 0.0002]
      cholecystitis: [0.997, 0.003]
      choledocholithiasis: [0.9998, 0.0002]
      cholangitis: [0.9998, 0.0002]
      gallstone_pancreatitis: [0.9998, 0.0002]
      pancreatitis_other: [0.9998, 0.0002]
