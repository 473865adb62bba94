# Model-written patients, with what an emergency physician and a surgeon would accept. No clinician has reviewed them.
# `findings`: `name=value`; a bare name is present and `-name` is absent. `urgency`, `step` and `treatment` list the accepted values.
# `care` and `warnings` must be given; `-name` must not. Without `warnings`, any warning is accepted; `warnings: ""` accepts none.
- name: colic that has settled, before imaging
  findings: age=34 sex=female -pregnant ruq_pain symptom_hours=3 similar_prior_symptoms temperature=36.8 heart_rate=78 systolic_bp=122 -murphy_sign wbc=7.9 bilirubin=0.6 alt=22 alp=70 lipase=30
  expected: {urgency: routine, step: ultrasound, treatment: observe, warnings: "", care: -antibiotics -surgical_review}
- name: colic with stones
  findings: age=34 sex=female -pregnant ruq_pain symptom_hours=3 similar_prior_symptoms temperature=36.8 heart_rate=78 systolic_bp=122 -murphy_sign wbc=7.9 bilirubin=0.6 alt=22 alp=70 lipase=30 us_gallstones -us_thick_wall -us_murphy -us_pericholecystic_fluid us_cbd_diameter=4
  expected: {urgency: routine, step: no_further_imaging, treatment: delayed_cholecystectomy, warnings: "", care: -antibiotics}
- name: typical cholecystitis, before imaging
  findings: age=52 sex=female ruq_pain symptom_hours=20 vomiting temperature=38.3 heart_rate=102 systolic_bp=138 respiratory_rate=18 murphy_sign wbc=14.8 crp=96 bilirubin=1.1 alt=35 alp=98 lipase=41
  expected: {urgency: urgent, step: ultrasound, treatment: observe}
- name: cholecystitis with a mildly raised bilirubin and a normal duct
  findings: age=47 sex=male ruq_pain symptom_hours=30 temperature=38.1 heart_rate=96 systolic_bp=134 murphy_sign wbc=15.2 bilirubin=1.6 alt=48 alp=110 lipase=35 us_gallstones us_thick_wall us_murphy us_pericholecystic_fluid us_cbd_diameter=4
  expected: {urgency: urgent, step: no_further_imaging, treatment: early_cholecystectomy, care: antibiotics surgical_review -biliary_drainage}
- name: afebrile cholecystitis with a normal white count
  findings: age=61 sex=male ruq_pain symptom_hours=14 temperature=37.0 heart_rate=84 systolic_bp=150 murphy_sign wbc=9.1 bilirubin=0.8 alt=25 alp=80 us_gallstones us_thick_wall us_murphy -us_cbd_dilated
  expected: {urgency: urgent, step: no_further_imaging, treatment: early_cholecystectomy, care: surgical_review}
- name: cholecystitis by its signs, with only stones on ultrasound
  findings: age=44 sex=female -pregnant ruq_pain symptom_hours=18 temperature=38.2 heart_rate=98 systolic_bp=128 murphy_sign wbc=13.5 bilirubin=0.7 alt=30 alp=85 lipase=28 us_gallstones -us_thick_wall -us_murphy -us_pericholecystic_fluid -us_cbd_dilated
  expected: {urgency: urgent, step: hida no_further_imaging, treatment: early_cholecystectomy observe, care: surgical_review}
- name: frail patient with cholecystitis
  findings: age=91 sex=female unfit_for_surgery ruq_pain symptom_hours=96 temperature=37.9 heart_rate=98 systolic_bp=118 wbc=19.5 creatinine=1.4 bilirubin=1.0 alt=20 alp=100 ct_cholecystitis ct_gallstones -ct_cbd_dilated
  expected: {urgency: urgent, step: no_further_imaging, treatment: drainage, care: antibiotics surgical_review}
- name: emphysematous cholecystitis
  findings: age=72 sex=male ruq_pain temperature=38.8 heart_rate=118 systolic_bp=104 wbc=22 lactate=2.9 creatinine=1.6 ct_cholecystitis complicated_cholecystitis
  expected: {urgency: immediate, step: no_further_imaging, treatment: early_cholecystectomy, care: antibiotics surgical_review}
- name: acalculous cholecystitis on vasopressors
  findings: age=66 sex=male vasopressors temperature=39.0 heart_rate=122 systolic_bp=96 wbc=21 creatinine=2.6 platelets=82 bilirubin=1.8 -us_gallstones us_thick_wall us_distension us_pericholecystic_fluid -us_cbd_dilated
  expected: {urgency: immediate, step: no_further_imaging hida ct, treatment: drainage, care: resuscitation antibiotics surgical_review}
- name: confused elderly patient with jaundice and no pain
  findings: age=86 sex=female altered_mental_status -ruq_pain temperature=35.6 heart_rate=108 systolic_bp=98 respiratory_rate=24 wbc=17 bilirubin=4.4 alp=480 alt=160
  expected: {urgency: immediate, step: ultrasound ct, treatment: observe ercp, care: antibiotics}
- name: Charcot's triad, before imaging
  findings: age=68 sex=male ruq_pain jaundice chills temperature=39.2 heart_rate=110 systolic_bp=124 wbc=16 bilirubin=5.6 alp=390 alt=240 lipase=60
  expected: {urgency: urgent, step: ultrasound, treatment: observe ercp, care: antibiotics}
- name: cholangitis in shock, without a gallbladder
  findings: age=77 sex=female gallbladder_absent epigastric_pain temperature=39.4 heart_rate=126 systolic_bp=82 lactate=4.8 wbc=23 bilirubin=6.1 alp=520 us_cbd_diameter=15
  expected: {urgency: immediate, step: no_further_imaging, treatment: ercp, care: resuscitation antibiotics biliary_drainage}
- name: borderline cholangitis criteria in an afebrile patient
  findings: age=58 sex=female ruq_pain temperature=37.1 heart_rate=82 systolic_bp=136 wbc=10.8 bilirubin=1.4 alt=120 alp=150 lipase=40 us_gallstones -us_thick_wall us_cbd_diameter=7.5
  expected: {urgency: urgent, step: mri, treatment: observe delayed_cholecystectomy, care: -biliary_drainage}
- name: cholecystitis with a dilated duct and raised enzymes
  findings: age=63 sex=male ruq_pain murphy_sign temperature=37.6 heart_rate=90 systolic_bp=140 wbc=13 bilirubin=1.7 alt=140 alp=160 us_gallstones us_thick_wall us_murphy us_cbd_diameter=8
  expected: {urgency: urgent, step: mri, treatment: early_cholecystectomy, care: surgical_review antibiotics -biliary_drainage}
- name: cholangitis after ERCP
  findings: age=70 sex=male ruq_pain temperature=38.4 heart_rate=92 systolic_bp=128 wbc=13 bilirubin=3.9 alp=300 us_gallstones us_cbd_dilated us_cbd_stone
  done: ercp
  expected: {urgency: urgent, step: no_further_imaging, treatment: early_cholecystectomy, care: antibiotics -biliary_drainage}
- name: duct stone without infection
  findings: age=41 sex=female -pregnant epigastric_pain jaundice temperature=36.9 heart_rate=74 systolic_bp=118 wbc=7 bilirubin=3.8 alt=410 alp=260 lipase=50 us_gallstones -us_thick_wall us_cbd_diameter=10 us_cbd_stone
  expected: {urgency: urgent, step: no_further_imaging, treatment: ercp, care: -antibiotics}
- name: passed stone with a negative MRCP
  findings: age=38 sex=female -pregnant ruq_pain temperature=36.7 heart_rate=70 systolic_bp=120 wbc=6.5 bilirubin=1.5 alt=280 alp=150 lipase=45 us_gallstones -us_thick_wall us_cbd_diameter=5 -mri_cbd_stone -mri_cbd_dilated
  expected: {urgency: routine urgent, step: no_further_imaging, treatment: early_cholecystectomy delayed_cholecystectomy}
- name: duct stone with transaminases over 1,000
  findings: age=29 sex=female -pregnant ruq_pain symptom_hours=8 temperature=36.8 heart_rate=80 systolic_bp=116 wbc=8 bilirubin=2.9 alt=1150 ast=1020 alp=190 lipase=40 us_gallstones -us_thick_wall us_cbd_diameter=5
  expected: {urgency: urgent, step: mri, treatment: observe, care: inr}
- name: painless jaundice with a dilated duct
  findings: age=74 sex=male jaundice -ruq_pain -epigastric_pain anorexia symptom_hours=500 temperature=36.6 heart_rate=72 systolic_bp=132 wbc=7.4 bilirubin=14 alp=720 alt=130 -us_gallstones us_distension -us_thick_wall us_cbd_diameter=16 -us_cbd_stone
  expected: {urgency: urgent, step: ct mri, treatment: observe ercp, care: -antibiotics}
- name: viral hepatitis with a thick wall
  findings: age=26 sex=male ruq_pain jaundice anorexia symptom_hours=140 temperature=37.8 heart_rate=84 systolic_bp=118 wbc=5.6 bilirubin=7 alt=2400 ast=1700 alp=160 inr=1.1 -us_gallstones us_thick_wall -us_cbd_dilated
  expected: {urgency: routine urgent, step: no_further_imaging, treatment: observe, care: -antibiotics -biliary_drainage}
- name: acute liver failure
  findings: age=31 sex=female -pregnant ruq_pain vomiting altered_mental_status temperature=36.9 heart_rate=112 systolic_bp=106 wbc=11 bilirubin=4.2 alt=6800 ast=7400 alp=130 inr=3.4
  expected: {urgency: immediate, step: ultrasound, treatment: observe, warnings: liver_injury -cholangitis, care: critical_care_review -biliary_drainage}
- name: pancreatitis, before imaging
  findings: age=55 sex=female epigastric_pain vomiting temperature=37.2 heart_rate=94 systolic_bp=142 wbc=12 lipase=3200 alt=260 bilirubin=1.4 alp=130
  expected: {urgency: urgent, step: ultrasound, treatment: observe, care: fluids ecg -antibiotics}
- name: mild gallstone pancreatitis
  findings: age=45 sex=female -pregnant epigastric_pain vomiting temperature=37.1 heart_rate=84 systolic_bp=130 respiratory_rate=16 spo2=98 wbc=11.5 lipase=2600 alt=190 bilirubin=1.1 alp=115 creatinine=0.8 bun=12 us_gallstones -us_thick_wall us_cbd_diameter=5
  expected: {urgency: urgent, step: no_further_imaging mri, treatment: early_cholecystectomy, care: fluids surgical_review -antibiotics}
- name: necrotizing gallstone pancreatitis
  findings: age=69 sex=male epigastric_pain temperature=38.2 heart_rate=124 systolic_bp=88 respiratory_rate=28 wbc=21 lipase=5400 bilirubin=1.3 alt=60 alp=100 creatinine=2.7 bun=44 ct_pancreatitis pancreatic_necrosis ct_gallstones -ct_cbd_dilated pleural_effusion
  expected: {urgency: immediate, step: no_further_imaging ultrasound, treatment: delayed_cholecystectomy observe, care: resuscitation critical_care_review -biliary_drainage}
- name: pancreatitis without stones
  findings: age=39 sex=male epigastric_pain vomiting temperature=37.3 heart_rate=100 systolic_bp=146 wbc=12.4 lipase=1400 alt=45 ast=90 ggt=310 alp=95 bilirubin=0.9 -us_gallstones -us_thick_wall -us_cbd_dilated
  expected: {urgency: urgent, step: no_further_imaging, treatment: observe, care: fluids -antibiotics}
- name: pregnant with cholecystitis
  findings: age=30 sex=female pregnant ruq_pain murphy_sign temperature=38.2 heart_rate=104 systolic_bp=112 wbc=16 bilirubin=0.6 alt=24 alp=170 us_gallstones us_thick_wall us_murphy -us_cbd_dilated
  expected: {urgency: urgent, step: no_further_imaging, treatment: early_cholecystectomy, care: obstetric_review surgical_review}
- name: HELLP syndrome
  findings: age=33 sex=female pregnant ruq_pain vomiting temperature=36.9 heart_rate=92 systolic_bp=172 diastolic_bp=112 wbc=11 platelets=68 ast=240 alt=210 bilirubin=1.5
  expected: {urgency: immediate urgent, step: ultrasound, treatment: observe, warnings: preeclampsia, care: obstetric_review}
- name: possible ectopic pregnancy in shock
  findings: age=27 sex=female rlq_pain temperature=36.5 heart_rate=128 systolic_bp=84
  expected: {urgency: immediate, step: ultrasound examine, treatment: observe, care: resuscitation pregnancy_test surgical_review}
- name: appendicitis
  findings: age=23 sex=male rlq_pain -ruq_pain anorexia temperature=37.9 heart_rate=92 systolic_bp=126 rebound_tenderness wbc=14
  expected: {urgency: urgent, step: ct, treatment: observe, care: surgical_review}
- name: perforated ulcer
  findings: age=64 sex=male epigastric_pain rigidity symptom_hours=4 temperature=37.4 heart_rate=116 systolic_bp=108 wbc=15 lipase=150 free_air ct_gallstones ct_pericholecystic_fluid
  expected: {urgency: immediate, step: no_further_imaging, treatment: observe, care: surgical_review antibiotics}
- name: ruptured aneurysm presenting as renal colic
  findings: age=76 sex=male flank_pain temperature=36.2 heart_rate=112 systolic_bp=86
  expected: {urgency: immediate, step: ultrasound ct, treatment: observe, care: resuscitation exclude_aneurysm}
- name: epigastric pain that may be cardiac
  findings: age=67 sex=male epigastric_pain vomiting temperature=36.6 heart_rate=56 systolic_bp=112
  expected: {urgency: routine urgent, step: ultrasound examine, treatment: observe, care: ecg}
- name: ureteral stone with incidental gallstones
  findings: age=49 sex=male flank_pain -ruq_pain vomiting temperature=36.8 heart_rate=88 systolic_bp=148 wbc=10.6 creatinine=1.1 ct_ureteral_stone ct_gallstones -ct_cholecystitis
  expected: {urgency: routine, step: no_further_imaging, treatment: observe, warnings: "", care: -antibiotics}
- name: infected obstructed kidney
  findings: age=59 sex=female flank_pain chills temperature=39.3 heart_rate=118 systolic_bp=108 wbc=18 ct_ureteral_stone -ct_cholecystitis -ct_gallstones
  expected: {urgency: urgent immediate, step: no_further_imaging, treatment: observe, care: antibiotics}
- name: gastroenteritis
  findings: age=24 sex=male vomiting diarrhea -ruq_pain -rlq_pain -epigastric_pain temperature=37.6 heart_rate=88 systolic_bp=120 wbc=8.5 bilirubin=0.7 alt=24 alp=70 lipase=25
  expected: {urgency: routine, step: no_further_imaging, treatment: observe, warnings: "", care: -antibiotics}
- name: Gilbert's syndrome with gastroenteritis
  findings: age=22 sex=male vomiting diarrhea -ruq_pain temperature=37.2 heart_rate=82 systolic_bp=118 wbc=10.6 bilirubin=2.3 alt=20 ast=22 alp=68 lipase=30
  expected: {urgency: routine, step: no_further_imaging ultrasound, treatment: observe, warnings: "", care: -antibiotics}
- name: wide duct after cholecystectomy with normal tests
  findings: age=79 sex=female gallbladder_absent llq_pain -ruq_pain -epigastric_pain temperature=36.7 heart_rate=72 systolic_bp=138 wbc=6.8 bilirubin=0.5 alt=16 alp=74 lipase=22 ct_cbd_dilated -ct_cbd_stone -ct_diverticulitis
  expected: {urgency: routine, step: no_further_imaging mri, treatment: observe, warnings: ""}
- name: diverticulitis with fatty liver and incidental gallstones
  findings: age=57 sex=male llq_pain -ruq_pain temperature=37.8 heart_rate=86 systolic_bp=140 wbc=12.5 crp=70 bilirubin=0.7 alt=72 alp=90 ct_diverticulitis ct_gallstones -ct_cholecystitis -ct_cbd_dilated
  expected: {urgency: routine urgent, step: no_further_imaging, treatment: observe, warnings: -cholangitis, care: -biliary_drainage}
- name: bowel obstruction with gallstones
  findings: age=82 sex=female vomiting obstipation abnormal_bowel_sounds temperature=37.0 heart_rate=104 systolic_bp=118 wbc=13 ct_bowel_obstruction ct_gallstones
  expected: {urgency: urgent, step: no_further_imaging, treatment: observe, care: surgical_review}
- name: triage vital signs only
  findings: age=45 sex=female temperature=36.8 heart_rate=76 systolic_bp=124
  expected: {urgency: routine, step: examine, treatment: observe, warnings: ""}
